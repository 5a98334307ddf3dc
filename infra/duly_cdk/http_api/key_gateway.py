"""The second HTTP API, for callers with an API key."""

from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from duly_cdk.http_api.gateway import add_stage
from duly_cdk.http_api.throttles import throttle
from duly_cdk.nag_exceptions import acknowledge


class KeyGateway(Construct):
    """Its function checks the key. A Lambda authorizer would add an invocation to each request, or keep a
    revoked key alive in its cache, and AWS does not say that a throttle comes before one."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        function: lambda_.IFunction,
        requests_per_second: int,
        access_log: logs.ILogGroup,
    ) -> None:
        super().__init__(scope, id)
        self.api = apigateway.HttpApi(self, "Api", api_name=f"{name}/keys", create_default_stage=False)
        add_stage(
            self, self.api, throttle(self, requests_per_second, requests_per_second, chosen=True), access_log
        )
        # One route for all paths: each route has an allowance of its own, and a stranger could use them all.
        (route,) = self.api.add_routes(
            path="/{proxy+}",
            methods=[apigateway.HttpMethod.ANY],
            integration=HttpLambdaIntegration("Function", function, scope_permission_to_route=False),
        )
        acknowledge(route, "APIG4", "The function refuses every request that has no valid API key.")
