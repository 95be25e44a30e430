"""The outcome of a check."""

import textwrap

import attrs


@attrs.define(repr=False)
class Report:
    """What `check` found. `problems` fail the check; `warnings` and `notes` do not."""

    subject: str
    problems: list[str] = attrs.field(factory=list)
    warnings: list[str] = attrs.field(factory=list)
    notes: list[str] = attrs.field(factory=list)

    @property
    def ok(self) -> bool:
        """Whether there are no problems."""
        return not self.problems

    def __bool__(self) -> bool:
        # Otherwise `assert gymjax.check(env)` could never fail.
        return self.ok

    def __repr__(self) -> str:
        count = len(self.problems)
        verdict = "ok" if self.ok else f"{count} problem{'s' * (count > 1)}"
        lines = [f"{self.subject}: {verdict}"]
        kinds = {"problem": self.problems, "warning": self.warnings, "note": self.notes}
        for kind, texts in kinds.items():
            lines += [f"  {kind}: {textwrap.indent(text, '    ').lstrip()}" for text in texts]
        return "\n".join(lines)
