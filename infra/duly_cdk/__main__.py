"""The stand-alone CDK app. The CDK CLI runs it; run alone, it writes the template to cdk.out."""

import os
import sys

from aws_cdk import App

from duly.core.errors import Invalid
from duly_cdk.bundle import BundleFailed
from duly_cdk.standalone.settings import PREFIX, read_settings
from duly_cdk.standalone.stack import DulyStack


def main() -> None:
    app = App(outdir=os.environ.get("CDK_OUTDIR", "cdk.out"))
    try:
        DulyStack(app, read_settings(app.node.get_all_context()))
    except Invalid as error:
        sys.exit(f"{PREFIX}{error}")
    except BundleFailed as error:
        sys.exit(str(error))
    app.synth()


if __name__ == "__main__":
    main()
