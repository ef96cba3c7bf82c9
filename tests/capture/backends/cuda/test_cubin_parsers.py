"""Properties of the parsers of listings, symbols and PTX comments."""

from hypothesis import given
from hypothesis import strategies as st

from gpuprof_nb._capture.backends.cuda.cubins.elf import Function
from gpuprof_nb._capture.backends.cuda.cubins.sass import parse_listing
from gpuprof_nb._capture.backends.cuda.cubins.symbols import plain_name
from gpuprof_nb._capture.backends.cuda.cubins.triton_calls import inlined_calls

NAMES = st.from_regex(r"[a-z][a-z_0-9]{0,12}", fullmatch=True)


@given(st.lists(st.lists(NAMES, min_size=1, max_size=4).map(" ".join), min_size=1), st.text())
def test_a_listing_gives_back_its_instructions(texts, noise):
    expected = {16 * row: text for row, text in enumerate(texts)}
    body = "".join(f"   /*{pc:04x}*/    {text} ;\n" for pc, text in expected.items())
    functions = {"kernel": Function(1, 1, 0, 16 * len(texts))}
    listing = f"{noise}\n\t.section\t.text.kernel\nkernel:\n{body}"
    assert parse_listing(listing, functions) == {"kernel": expected}


@given(st.lists(NAMES, min_size=1, max_size=4), st.sampled_from(["", "IfE"]), st.text())
def test_a_symbol_gives_its_functions_name(scopes, template, noise):
    mangled = "".join(f"{len(name)}{name}" for name in scopes) + template
    symbol = f"_ZN{mangled}EPf" if scopes[1:] else f"_Z{mangled}4Pair"
    assert plain_name(symbol) == plain_name(f"$caller${symbol}") == scopes[-1]
    assert plain_name("_ZN" + noise) in "_ZN" + noise


@given(st.lists(st.tuples(NAMES.map("<{}-1>".format), st.integers(0, 9999)), max_size=4), st.text())
def test_a_ptx_comment_gives_back_its_call_sites(calls, noise):
    comment = " @[ ".join(f"{name}:{line}:7" for name, line in calls) + " ]" * len(calls[1:])
    assert inlined_calls(f"{{\n\t.loc\t1 2 7  // {comment}\n{noise}")[2] == calls
