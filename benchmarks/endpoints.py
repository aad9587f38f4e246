"""One model audited as its ONNX file and behind real servers: the findings, the rows sent and the time.

python -m benchmarks.endpoints --data FOLDER [--mlserver ENVIRONMENT] [--mlflow ENVIRONMENT] [--mitigations]

Each server's environment needs the same scikit-learn as this one. See docs/endpoints.md.
"""

import argparse
import json
import tempfile
import warnings
from pathlib import Path

import joblib
from ruamel.yaml import YAML

from auditor import read_report
from benchmarks import servers
from benchmarks.exports import AUDITOR, model_target
from benchmarks.processes import usage
from benchmarks.tables import print_table

LATENCY_SECONDS = 0.02
FIGURES = {"extraction": "kappa", "membership": "auc", "attribute_inference": "advantage"}


def audited(target: Path, source: str, model: object, mitigations: bool) -> dict[str, object]:
    """Run the command on the target with another `model`, and return one line of the table."""
    keys = YAML(typ="safe").load(target)
    changed, out = target.with_name(f"{source}.yaml"), target.parent / source
    changed.write_text(json.dumps(keys | {"model": model, "sensitive": keys.get("sensitive", [])[-1:]}))
    command = [*AUDITOR, "run", changed, "--format", "json", "--out", out, "--allow-endpoint", "127.0.0.1"]
    used = usage([*command, *([] if mitigations else ["--no-mitigations"])])
    (report,) = read_report(out / "report.json").targets
    line: dict[str, object] = {"Source": source}
    for finding in report.findings:
        if metric := finding.metrics.get(FIGURES.get(finding.attack, "")):
            figure = f"{metric.value:.3f} ({metric.low:.3f} to {metric.high:.3f}), {finding.status}"
            line[f"{finding.attack}: {FIGURES[finding.attack]}"] = figure
    rows, requests = (report.overview.facts.get(name, 0) for name in ("rows_sent", "requests_sent"))
    return line | {
        "Plan": "; ".join(step.label for step in report.plan.steps) if report.plan else "",
        "Rows": rows,
        "Requests": requests,
        "Seconds": used.seconds,
        "With 20 ms a request": used.seconds + LATENCY_SECONDS * requests,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--mlserver", type=Path)
    parser.add_argument("--mlflow", type=Path)
    parser.add_argument("--mitigations", action="store_true")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the targets and reports")
    parser.add_argument("--rows", type=int, default=4000, help="of Adult, half of them for training")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.out or temporary, "model")
        target = model_target(options.data / "adult.csv", "forest", folder, options.rows)
        lines = [audited(target, "file", "model.onnx", options.mitigations)]
        for serve, environment in ((servers.mlserver, options.mlserver), (servers.mlflow, options.mlflow)):
            if environment:
                with serve(environment, joblib.load(folder / "model.joblib"), folder) as url:
                    endpoint = {"url": url, "send_real_rows": True}
                    lines.append(audited(target, serve.__name__, endpoint, options.mitigations))
    print_table(lines)


if __name__ == "__main__":
    main()
