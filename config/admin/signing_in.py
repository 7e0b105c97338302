from typing import Any

from django.contrib.auth.forms import AuthenticationForm as PlainForm
from unfold.forms import AuthenticationForm


class SignInForm(AuthenticationForm):
    def clean_username(self) -> str:
        return self.cleaned_data["username"].lower()

    def confirm_login_allowed(self, user: Any) -> None:
        """Membership opens the admin, not the staff flag."""
        PlainForm.confirm_login_allowed(self, user)
