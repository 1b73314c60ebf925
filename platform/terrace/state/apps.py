from django.apps import AppConfig


class StateConfig(AppConfig):
    name = "terrace.state"

    def ready(self) -> None:
        from terrace.state import receivers  # noqa: F401
