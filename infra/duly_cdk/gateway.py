"""The HTTP API in front of the api function."""

import json
from collections.abc import Sequence
from typing import Final

from aws_cdk import Stack
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk.aws_apigatewayv2_authorizers import HttpIamAuthorizer
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from duly.core.errors import Invalid
from duly_cdk import routes
from duly_cdk.findings import acknowledge

STAGE: Final = "$default"
_ACCESS_LOG: Final = {
    "request_id": "$context.requestId",
    "time": "$context.requestTime",
    "caller": "$context.identity.userArn",
    "ip": "$context.identity.sourceIp",
    "method": "$context.httpMethod",
    "path": "$context.path",
    "status": "$context.status",
    "milliseconds": "$context.responseLatency",
    "error": "$context.error.responseType",
}


class Gateway(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        function: lambda_.IFunction,
        authorizer: apigateway.IHttpRouteAuthorizer | None,
        requests_per_second: int,
        access_log: logs.ILogGroup,
    ) -> None:
        super().__init__(scope, id)
        self._uses_iam = authorizer is None or isinstance(authorizer, HttpIamAuthorizer)
        self.api = apigateway.HttpApi(self, "Api", api_name=name, create_default_stage=False)
        self.stage = apigateway.HttpStage(
            self,
            "Stage",
            http_api=self.api,
            stage_name=STAGE,
            auto_deploy=True,
            # Each route has an allowance of its own, so unsigned callbacks cannot use up the callers'.
            throttle=apigateway.ThrottleSettings(
                rate_limit=requests_per_second, burst_limit=min(2 * requests_per_second, 5_000)
            ),
        )
        stage = self.stage.node.default_child
        assert isinstance(stage, apigateway.CfnStage)
        stage.access_log_settings = apigateway.CfnStage.AccessLogSettingsProperty(
            destination_arn=access_log.log_group_arn, format=json.dumps(_ACCESS_LOG)
        )
        integration = HttpLambdaIntegration("Function", function, scope_permission_to_route=False)
        # Not the $default route, under which IAM would not see the path, and so not the namespace.
        self.api.add_routes(
            path="/{proxy+}",
            methods=[apigateway.HttpMethod.ANY],
            integration=integration,
            authorizer=authorizer or HttpIamAuthorizer(),
        )
        for path in routes.CALLBACKS:
            (route,) = self.api.add_routes(
                path=path, methods=[apigateway.HttpMethod.POST], integration=integration
            )
            acknowledge(route, "APIG4", "The function checks the attempt's callback token.")

    def grant(self, grantee: iam.IGrantable, requests: Sequence[str]) -> iam.Grant:
        if not self._uses_iam:
            raise Invalid(
                "it replaces IAM, so a grant would have no effect. Decide each caller's access in it.",
                "authorizer",
            )
        stage = Stack.of(self).format_arn(
            service="execute-api", resource=self.api.api_id, resource_name=STAGE
        )

        def allow(paths: Sequence[str]) -> iam.Grant:
            arns = [f"{stage}/{path}" for path in paths]
            return iam.Grant.add_to_principal(
                grantee=grantee, actions=["execute-api:Invoke"], resource_arns=arns
            )

        # A statement of their own, which the CDK writes once however many namespaces are granted.
        return allow(requests).combine(allow(routes.SHARED))
