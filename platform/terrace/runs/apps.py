from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "terrace.runs"

    def ready(self) -> None:
        from terrace.runs import receivers  # noqa: F401
