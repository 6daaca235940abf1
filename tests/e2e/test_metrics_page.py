"""docs/metrics.md says what /metrics has."""

import re

from rig.apilb import ROOT

PAGE = (ROOT / "docs/metrics.md").read_text()


def test_the_page_lists_each_metric_with_its_type_labels_and_values(start_apilb, tcp_backend,
                                                                    tmp_path):
    apilb = start_apilb("--check=none", f"--state-file={tmp_path}/state.json",
                        backends=[tcp_backend])
    text = apilb.request("GET", "/metrics").body.decode()
    served = {}
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)$", text, re.M):
        labels = re.search(rf"^{name}(?:_sum)?(?:\{{(.*)\}})? ", text, re.M)[1] or ""
        served[name] = (kind, re.findall(r'(\w+)="', labels))
    rows = re.findall(r"^\| `(apilb_\w+)` \| (\w+) \|(.*?)\|", PAGE, re.M)
    assert {name: (kind, re.findall(r"\w+", labels)) for name, kind, labels in rows} == served

    values = set(re.findall(r'(?:reason|state|intent|direction|result)="(\w+)"', text))
    assert values - set(re.findall(r"`(\w+)`", PAGE)) == set()
