"""The ready-made stack that `python -m duly_cdk` deploys."""
