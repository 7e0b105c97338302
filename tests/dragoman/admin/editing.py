"""The editor's page as a person works it, and a realistic account to work in."""

from playwright.sync_api import expect

from workflows.models import Definition

SHOP = """
recipes:
  totals:
    description: Net, VAT and total of an order line.
    input_schema:
      type: object
      required: [quantity, unit_price]
      properties:
        quantity: {type: integer, minimum: 1}
        unit_price: {type: number}
    compute:
      net: "{{ (input.quantity * input.unit_price) | money }}"
      total: "{{ (input.quantity * input.unit_price * 1.2) | money }}"
    tests:
      - input: {quantity: 500, unit_price: 0.08}
        expect: {total: 48}
workflows:
  quote:
    description: Quote a quantity of screws.
    input_schema: {type: object, required: [quantity], properties: {quantity: {type: integer}}}
    steps:
      - id: shelf
        set: {unit_price: 0.08}
      - id: price
        recipe: totals
        input: {quantity: "{{ input.quantity }}", unit_price: "{{ steps.shelf.output.unit_price }}"}
hosted:
  orders: {skills: [quote]}
"""


def stored(name):
    return Definition.objects.get(name=name)


def address(name, page="change"):
    thing = stored(name)
    return f"/admin/workflows/{thing.kind}/{thing.pk}/{page}/"


class Editor:
    def __init__(self, page):
        self.page = page

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).click()

    def create(self, kind, name):
        self.page.locator(f"a[href$='/workflows/{kind}/']:visible").first.click()
        self.page.locator(f"a[href*='/workflows/{kind}/add/']:visible").first.click()
        self.page.get_by_label("Name").fill(name)

    def open(self, title):
        self.page.locator(".heading").filter(has=self.page.get_by_text(title, exact=True)).click()

    def choose(self, title):
        self.page.get_by_role("listbox").get_by_text(title, exact=True).and_(self.page.locator("code, strong")).click()

    def add_step(self, kind, step_id, to="the workflow"):
        self.click(f"Add step to {to}")
        self.choose(kind)
        self.field("Step id").fill(step_id)

    def add_field(self, to, name, within=None):
        """The name of a new field has the focus, and is selected."""
        (within or self.page).get_by_role("button", name=f"Add a field to {to}", exact=True).click()
        self.page.keyboard.type(name)

    def pick(self, label, expression):
        self.click(f"Pick a value for {label}")
        self.choose(expression)

    def saved(self):
        expect(self.page.locator("#saving")).to_have_text("Saved")
