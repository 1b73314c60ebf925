from django.contrib.auth.views import LogoutView
from django.urls import path

from terrace.ui.accounts import account, cli_login, sign_in
from terrace.ui.common.pages import TENANT

ACCOUNT = f"{TENANT}service-accounts/<name>/"

urlpatterns = [
    path("accounts/login/", sign_in.login, name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("accounts/signed-in/", sign_in.signed_in, name="signed-in"),
    path("accounts/sign-on/", sign_in.begin_sign_on, name="sign-on"),
    path("accounts/sign-on/callback/", sign_in.finish_sign_on, name="sign-on-callback"),
    path("accounts/cli-login/", cli_login.authorize, name="cli-login"),
    path("account/password/", account.password, name="password"),
    path("account/tokens/", account.tokens, name="tokens"),
    path("account/tokens/<uuid:id>/revoke/", account.revoke_token, name="revoke-token"),
    path("tenants/<tenant>/service-accounts/", account.list_service_accounts, name="service-accounts"),
    path(ACCOUNT, account.show_service_account, name="service-account"),
    path(f"{ACCOUNT}role/", account.change_role, name="change-service-account"),
    path(f"{ACCOUNT}delete/", account.delete_service_account, name="delete-service-account"),
    path(f"{ACCOUNT}<uuid:id>/revoke/", account.revoke_service_account_token, name="revoke-service-account-token"),
]
