"""Read coverage's JSON report, and fail unless enough branches were taken.

Coverage's own `--fail-under` mixes statements into the figure, which makes it higher.
"""

import json
import sys

LEAST_PERCENT = 95

report = json.load(sys.stdin)
for name, file in report["files"].items():
    if missing := file["missing_branches"]:
        print(f"{name}: not taken:", ", ".join(f"{start}->{end}" for start, end in missing))
taken, total = report["totals"]["covered_branches"], report["totals"]["num_branches"]
print(f"{taken} of the core's {total} branches were taken: {100 * taken / total:.1f}%, and {LEAST_PERCENT}% must be.")
sys.exit(100 * taken < LEAST_PERCENT * total)
