from importlib import import_module
from pkgutil import walk_packages

from django.urls import path

from dragoman import admin
from dragoman.admin.account.onboarding import invitation, new_account
from dragoman.admin.home import home
from dragoman.admin.login import login
from dragoman.admin.sign_in.passwords import change_password
from dragoman.admin.site import site

# Importing a module registers its pages with the site.
for module in walk_packages(admin.__path__, f"{admin.__name__}."):
    import_module(module.name)

urlpatterns = [
    path("", site.admin_view(home), name="index"),
    path("login/", login, name="login"),
    path("accounts/new/", site.admin_view(new_account), name="new_account"),
    path("password_change/", site.admin_view(change_password), name="password_change"),
    path("invitation/<secret>/", invitation, name="invitation"),
    *site.get_urls(),
]
app_name = "admin"
