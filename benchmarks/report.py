from dataclasses import dataclass, field


@dataclass
class Report:
    seconds: float
    rounds: int
    minutes: float
    missed: list[str] = field(default_factory=list)

    def say(self, title: str, figures: str, holds: bool = True) -> None:
        print(f"  {title:46} {figures}{'' if holds else '   MISSED'}", flush=True)
        if not holds:
            self.missed.append(title)
