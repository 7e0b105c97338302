from importlib import import_module
from pkgutil import walk_packages

from config import admin
from config.admin.site import site

for module in walk_packages(admin.__path__, f"{admin.__name__}."):  # each registers its pages
    import_module(module.name)

urlpatterns = site.get_urls()
app_name = "admin"
