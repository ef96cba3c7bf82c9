"""The offline page's first paint, beside that of Perfetto's UI as viztracer serves it."""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from generated_profile import generated_profile
from timeline_browser import chromium_page, clock_ms
from viztracer.viewer import ServerThread

# Perfetto is ready once it lists its tracks. It draws their events later still.
_DRAWN = {"gpuprof-nb": ".gpuprof-plot canvas[width]", "Perfetto": ".pf-track"}


def first_paints(events: int, rounds: int) -> dict[str, list[float]]:
    """From the start of the navigation, in a new browser each time."""
    profile, times = generated_profile(events), defaultdict(list)
    with TemporaryDirectory() as folder:
        report, trace = Path(folder, "report.html"), Path(folder, "trace.json")
        profile.save(report)
        profile.save(trace)
        print(
            f"Page {report.stat().st_size / 1e6:.1f} MB, trace {trace.stat().st_size / 1e6:.0f} MB"
        )
        server = ServerThread(str(trace), port=19001, quiet=True)
        server.daemon = True
        server.start()
        server.ready.wait()
        addresses = {"gpuprof-nb": report.as_uri(), "Perfetto": "http://127.0.0.1:19001"}
        for _ in range(rounds):
            for name, address in addresses.items():
                with chromium_page() as page:
                    page.goto(address, wait_until="commit")
                    page.evaluate(
                        "drawn => clock.watch('drawn', () => document.querySelector(drawn), 0)",
                        _DRAWN[name],
                    )
                    times[name].append(clock_ms(page, "drawn"))
    return times
