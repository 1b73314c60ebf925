"""The page that `terraform login` opens."""

from csp.decorators import csp_update
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from terrace.accounts.models import User
from terrace.tfe.login import PORTS, TOKEN, Authorization
from terrace.ui.common.pages import page


# Browsers hold the redirect after a form to this directive too.
@csp_update({"form-action": [f"http://localhost:{port}" for port in PORTS]})
@page("GET", "HEAD", "POST")
def authorize(request: HttpRequest, user: User) -> HttpResponse:
    asked = Authorization.of(request.GET)
    if request.method == "POST":
        return redirect(asked.granted(user))
    return render(request, "account/cli_login.html", {"token": TOKEN})
