from django.db import models

from accounts.models import HighWriteModel, TenantModel


class BudgetHold(HighWriteModel):
    """The most that a call is expected to use, kept from other calls until its invocation says what it did use."""

    id = models.UUIDField(primary_key=True, help_text="The id of its invocation.")
    hosted = models.CharField(max_length=64, blank=True)
    caller = models.TextField(blank=True)
    tokens = models.BigIntegerField()
    cost_nanos = models.BigIntegerField()
    created_at = models.FloatField(help_text="In seconds since 1970, on the database's clock.")

    class Meta:
        indexes = [models.Index(fields=["account"], name="budget_hold_account")]

    def __str__(self) -> str:
        return f"hold of {self.id}"


class BudgetMark(TenantModel):
    """Says that a limit has reached a level in one period, so that the channels hear of it once."""

    class Level(models.TextChoices):
        NEARLY_USED = "nearly_used"
        TOO_LOW = "too_low"  # for the price of some call
        USED_UP = "used_up"

    key = models.CharField(max_length=200, help_text="The limit with its amount, and the period's first day.")
    level = models.CharField(max_length=12, choices=Level)
    ends_on = models.DateField(help_text="The first day of the next period.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "key", "level"], name="budget_mark_once")]

    def __str__(self) -> str:
        return f"{self.key} is {self.level}"
