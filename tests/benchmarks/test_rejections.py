"""The simulation behind the docs' table for choosing errors."""

from benchmarks import rejections


def test_the_usual_tests_reject_too_often_and_their_cures_do_not():
    clusters = rejections.rates(rejections.unequal_clusters, 10, samples=150, seed=1)
    assert clusters['`"HC1"`'] > 0.4 > 0.12 > clusters["`bootstrap_test`"]
    usual, cure = rejections.rates(rejections.weak_instruments, 1.5, samples=150, seed=1).values()
    assert usual > 0.3 > 0.12 > cure


def test_it_fills_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- rejections -->\n<!-- /rejections -->\n")
    rejections.main(["--samples", "2", "--write", str(page)])
    assert all(f"| {heading} |" in page.read_text() for heading in rejections.DESIGNS)
