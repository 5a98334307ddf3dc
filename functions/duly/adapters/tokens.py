import secrets


class RandomTokens:
    def mint(self) -> str:
        return secrets.token_urlsafe(16)
