"""The Python recipes that the benchmarks install."""

from dragoman import Context, recipe


@recipe
def add_one(number: int) -> int:
    return number + 1


@recipe
def count(chunks: int, context: Context) -> None:
    for number in range(chunks):
        context.stream(f"{number} ")
