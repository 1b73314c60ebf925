"""What every page shares."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from terrace.accounts.authentication import user_of
from terrace.core.errors import Invalid, NotFound, Refusal
from terrace.core.schema import storable
from terrace.notifications.models import Channel
from terrace.tenants.models import Tenant
from terrace.ui.submissions.questions import QuestionPage, Unanswered, restore_held_form
from terrace.ui.submissions.signed_out import to_sign_in
from terrace.variables.models import VariableSet
from terrace.workspaces.models import Workspace

TENANT = "tenants/<tenant>/"
WORKSPACE_PAGE = f"{TENANT}workspaces/<name>/"

View = Callable[..., HttpResponseBase]


def page(*methods: str, of: type[Tenant | VariableSet | Workspace | Channel] | None = None) -> Callable[[View], View]:
    """For signed-in users, who are passed as the second argument. A refusal becomes a page that explains it.

    With `of`, the third argument is the row that the address names, in place of `tenant` and `name`.
    """

    allowed = methods or ("GET", "HEAD")

    def decorate(view: View) -> View:
        @require_http_methods(allowed)
        def answer(request: HttpRequest, **parameters: Any) -> HttpResponseBase:
            try:
                user = user_of(request)
                restore_held_form(request)
                if of is None:
                    return view(request, user, **parameters)
                names = [parameters.pop(key) for key in ("tenant", "name") if key in parameters]
                return view(request, user, of.objects.find(user, *names), **parameters)
            except Unanswered as unanswered:
                return QuestionPage(request, unanswered.question, as_fragment=is_htmx(request))
            except Refusal as refusal:
                return render(request, "refused.html", {"refusal": refusal}, status=refusal.status)

        @never_cache
        @wraps(view)
        def wrapper(request: HttpRequest, **parameters: Any) -> HttpResponseBase:
            return answer(request, **parameters) if request.user.is_authenticated else to_sign_in(request)

        # For `origin_of`, which must not lead anyone to an address that takes only a POST.
        vars(wrapper)["methods"] = allowed
        return wrapper

    return decorate


@contextmanager
def refusal_as_message(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except NotFound:
        raise
    except Refusal as refusal:
        messages.error(request, refusal.detail)


def is_htmx(request: HttpRequest) -> bool:
    return bool(getattr(request, "htmx", False))


def go_to(request: HttpRequest, address: str) -> HttpResponse:
    return HttpResponseClientRedirect(address) if is_htmx(request) else redirect(address)


def done(request: HttpRequest, message: str, address: str = "") -> HttpResponse:
    messages.success(request, message)
    return go_to(request, address or request.get_full_path())


def form_page(
    request: HttpRequest, template: str, context: dict[str, Any], fragment: str = "parts/errors.html", status: int = 200
) -> HttpResponse:
    """A post by htmx gets only the fragment, so what was typed stays in the browser and no secret is sent back."""
    if is_htmx(request) and request.method == "POST":
        return render(request, fragment, context)
    return render(request, template, context, status=status)


def query(request: HttpRequest, name: str) -> str:
    return storable(request.GET.get(name, "")).strip()


def posted(request: HttpRequest, name: str) -> str:
    return storable(request.POST.get(name, "")).strip()


def choice(request: HttpRequest, name: str, choices: Collection[str]) -> str:
    """A query parameter that is empty or one of `choices`."""
    if (chosen := query(request, name)) and chosen not in choices:
        raise Invalid({name: f"must be one of {', '.join(choices)}"})
    return chosen


def page_number(request: HttpRequest) -> int:
    """1 for what is no page's number. Django would take 0 for the last page."""
    asked = query(request, "page")
    return max(int(asked), 1) if asked.isdecimal() and len(asked) < 10 else 1


def paged(request: HttpRequest, rows: QuerySet[Any] | Sequence[Any], size: int) -> Page[Any]:
    return Paginator(rows, size).get_page(page_number(request))


def installation(request: HttpRequest) -> dict[str, bool]:
    return {"runs_locally": not settings.IN_CLUSTER_MODE, "password_login": settings.PASSWORD_LOGIN}


@dataclass(frozen=True)
class Problem:
    """One cause of a refusal. forms.js repeats it beside the input that `field` names."""

    cause: str
    label: str = ""
    field: str = ""

    def __str__(self) -> str:
        return f"{self.label}: {self.cause}" if self.label else self.cause
