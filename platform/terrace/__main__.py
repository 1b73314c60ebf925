"""`python -m terrace` is manage.py for an installed package."""

import os

from django.core.management import execute_from_command_line

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "terrace.config.settings")
execute_from_command_line()
