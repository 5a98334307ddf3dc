"""The HTTP API in front of the api function."""

import json
from collections.abc import Mapping, Sequence
from typing import Final, cast

from aws_cdk import Stack
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk.aws_apigatewayv2_authorizers import HttpIamAuthorizer
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from duly.api import grants
from duly.core.errors import Invalid
from duly_cdk.http_api import routes
from duly_cdk.nag_exceptions import acknowledge

STAGE: Final = "$default"
_ROUTES_AT_ONCE: Final = 4
"""API Gateway's control plane takes 10 requests a second, and CloudFormation makes two for each route."""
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
        limits: Mapping[str, float],
        callback_limits: Mapping[str, float],
        access_log: logs.ILogGroup,
    ) -> None:
        super().__init__(scope, id)
        self.uses_iam = authorizer is None or isinstance(authorizer, HttpIamAuthorizer)
        self.api = apigateway.HttpApi(self, "Api", api_name=name, create_default_stage=False)
        # Each route has an allowance of its own, so unsigned callbacks cannot use up the callers'.
        stage = add_stage(self, self.api, limits, access_log)
        integration = HttpLambdaIntegration("Function", function, scope_permission_to_route=False)
        signed = authorizer or HttpIamAuthorizer()
        made: list[apigateway.CfnRoute] = []

        def add(key: str, guard: apigateway.IHttpRouteAuthorizer | None) -> apigateway.HttpRoute:
            method, path = key.split()
            (route,) = self.api.add_routes(
                path=path, methods=[apigateway.HttpMethod[method]], integration=integration, authorizer=guard
            )
            made.append(cast(apigateway.CfnRoute, route.node.default_child))
            if len(made) > _ROUTES_AT_ONCE:
                made[-1].node.add_dependency(made[-1 - _ROUTES_AT_ONCE])
            return route

        # Grants rest on the routes that are spelled out: AWS does not say what path IAM sees under a greedy
        # one. That one only lets the function explain a wrong path. It comes first, because the first route
        # names the integration.
        add("ANY /{proxy+}", signed)
        self.uses_jwt = made[0].authorization_type == "JWT"
        for key in routes.SIGNED:
            add(key, signed)
        for key in routes.CALLBACKS:
            route = add(key, None)
            acknowledge(route, "APIG4", "The function checks the attempt's callback token.")
            # API Gateway refuses settings for a route that does not exist yet.
            stage.node.add_dependency(route)
        # Anyone can call these, and each call takes some of the Lambda concurrency that firing needs.
        stage.route_settings = dict.fromkeys(routes.CALLBACKS, callback_limits)

    def grant(self, grantee: iam.IGrantable, requests: Sequence[str]) -> iam.Grant:
        if not self.uses_iam:
            raise Invalid(
                "it replaces IAM, so a grant would have no effect. Decide each caller's access in it.",
                "authorizer",
            )
        check_role_takes_policies(getattr(grantee, "role_name", ""), "Grant an iam.ManagedPolicy instead")
        stage = Stack.of(self).format_arn(
            service="execute-api", resource=self.api.api_id, resource_name=STAGE
        )

        def allow(paths: Sequence[str]) -> iam.Grant:
            arns = [f"{stage}/{path}" for path in paths]
            return iam.Grant.add_to_principal(
                grantee=grantee, actions=["execute-api:Invoke"], resource_arns=arns
            )

        # A statement of their own, which the CDK writes once however many namespaces are granted.
        return allow(requests).combine(allow(grants.SHARED))


def add_stage(
    scope: Construct, api: apigateway.HttpApi, limits: Mapping[str, float], access_log: logs.ILogGroup
) -> apigateway.CfnStage:
    stage = apigateway.HttpStage(
        scope,
        "Stage",
        http_api=api,
        stage_name=STAGE,
        auto_deploy=True,
        throttle=apigateway.ThrottleSettings(
            rate_limit=limits["ThrottlingRateLimit"], burst_limit=limits["ThrottlingBurstLimit"]
        ),
    ).node.default_child
    assert isinstance(stage, apigateway.CfnStage)
    stage.access_log_settings = apigateway.CfnStage.AccessLogSettingsProperty(
        destination_arn=access_log.log_group_arn, format=json.dumps(_ACCESS_LOG)
    )
    return stage


def check_role_takes_policies(name: str, instead: str) -> None:
    if name.startswith("AWSReservedSSO_"):
        raise Invalid(
            f"{name} belongs to IAM Identity Center, and IAM lets no stack change it. {instead}, and attach "
            "the policy to the role's permission set. See docs/deploy.md#identity-center."
        )
