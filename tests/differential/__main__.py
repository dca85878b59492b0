"""Run the one case that a failure printed: python -m tests.differential "Case(7, ...)"."""

import ast
import sys

from tests.differential.cases import Case
from tests.differential.judge import Trial


def main(text):
    call = ast.parse(text, mode="eval").body
    choices = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    trial = Trial(Case(ast.literal_eval(call.args[0]), **choices))
    problem = trial.problem
    print(problem.small, f"{problem.copies} copies in {problem.blocks} blocks", sep="\n")
    print(trial.answer, trial.warnings, trial.truth, sep="\n")
    faults = dict(trial.faults())
    if faults and trial.error:
        raise trial.error
    return "\n".join(f"{name} {how}" for name, how in faults.items()) or None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
