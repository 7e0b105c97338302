from dragoman.erasure import runs
from plumbing.tasks import periodic_task


@periodic_task("erasure.finish_erasures", seconds=2, only_if=runs.is_any_to_finish)
def finish_erasures() -> None:
    runs.finish_all()


@periodic_task("erasure.delete_leftovers", seconds=300)
def delete_leftovers() -> None:
    runs.delete_leftovers()
