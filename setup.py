"""Keeps out of the wheel what only a clone can run. Every other setting is in pyproject.toml."""

from setuptools import setup
from setuptools.command.build_py import build_py

# `make signoff` runs these. The rest of sign-off replays one episode, which any install can do.
CAMPAIGN = (
    "campaign",
    "code_coverage",
    "equivalence",
    "functions",
    "mutants",
    "mutation",
    "results",
    "scale",
    "timing",
)


class BuildForUsers(build_py):
    def find_package_modules(self, package: str, package_dir: str) -> list[tuple[str, str, str]]:
        if f"{package}.".startswith("fiberloom.verif.formal."):
            return []
        left_out = CAMPAIGN if package == "fiberloom.verif.signoff" else ()
        modules = super().find_package_modules(package, package_dir)
        return [module for module in modules if module[1] not in left_out]


setup(cmdclass={"build_py": BuildForUsers})
