"""The shapes of requests and replies, which the API, client, CLI and jobs file all follow.

The client loads them, so they are plain declarations: `duly.api.inputs.fields` turns them into checks.
"""
