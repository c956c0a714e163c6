import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from blockhost.sdk.templates import sandbox as template_sandbox
from blockhost.sdk.templates.formatter import TextFormatter

ENDLESS = "{% for a in range(9999) %}{% for b in big %}{% for c in big %}" + "{% endfor %}" * 3
BIG = {"big": list(range(10_000))}


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ tag }}|{{ tag | safe }}|{{ missing }}|{{ n }}", "&lt;b&gt;|<b>||9007199254740993"),
        ("{{ tag ~ ('<i>' | safe) }}", "&lt;b&gt;<i>"),
        ("{{ 3.14159 | format('%.2f') }} {{ '2.5' | format('%.2f') }}", "3.14 2.50"),
        ("{{ n | format('%d') }} {{ 7 | format }}", "9007199254740993 7"),
        ("{{ '%s-%03d%%*' | format('a', 7) }} {{ '{:>3}'.format(1) }}", "a-007%*   1"),
        ("{% for i in range(3) %}{{ loop.index }}/{{ loop.length }} {% endfor %}", "1/3 2/3 3/3 "),
        ("{% for i in missing %}x{% else %}none{% endfor %}", "none"),
        ("{% for k, v in {'a': 1}.items() if v %}{{ k }}{{ v }}{% endfor %}", "a1"),
        ("{% set seen = [] %}{% set _ = seen.append(1) %}{{ seen }}", "[1]"),
        ("{% macro m(x) %}({{ x }}){% endmacro %}{{ m(1) }}", "(1)"),
        ("{{ ['a', 'b'] | map('upper') | join(', ') | replace(',', ';') }}", "A; B"),
        ("{{ 2 ** 10 }} {{ 7 % 4 }} {{ '-' * 3 }} {{ range(10000) | length }}", "1024 3 --- 10000"),
        ("{{ 123456.789 | round(1) }} {{ missing | default('d') }}", "123456.8 d"),
        ("{{ lipsum }}{{ dict }}{{ cycler }}{{ joiner }}{{ namespace }}{{ tag.__class__ }}", ""),
        ("line\n", "line"),
    ],
)
async def test_rendering(template, expected):
    values = {"tag": "<b>", "n": 9007199254740993}
    assert await TextFormatter().format_string(template, values) == expected


async def test_values_stay_text_and_can_be_keywords():
    formatter = TextFormatter(autoescape=False)
    rendered = await formatter.format_string("{{ a }}{{ b }}", values={"a": "{{ 1 }}"}, b="<")
    assert rendered == "{{ 1 }}<"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("ok\n{{ a ", "line 2"),
        ("{{ missing.name }}", "'missing' is undefined"),
        ("{{ missing() }}", "'missing' is undefined"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ range.__globals__.keys() }}", "unsafe"),
        ("{% include 'notes.txt' %}", "no loader"),
        *[(f"{{{{ 1 | {name} }}}}", name) for name in ("tojson", "pprint", "urlize", "xmlattr")],
        ("{{ range(10001) }}", "range is too large"),
        ("{{ range(10 ** 100) }}", "range is too large"),
        ("{{ 2 ** 1001 }}", "power"),
        ("{{ (999 ** 999) ** 2 }}", "power"),
        ("{{ 'ab' * 5001 }}", "repetition"),
        ("{{ 10001 * [0] }}", "repetition"),
        ("{{ 'a' | center(99999) }}", "center"),
        ("{{ 'a' | indent(width=99999) }}", "indent"),
        ("{{ 'a'.ljust(99999) }}", "ljust"),
        ("{{ '%99999d' % 1 }}", "width"),
        ("{{ '%*d' % (99999, 1) }}", "width"),
        ("{{ 1 | format('%.99999f') }}", "width"),
        ("{{ '{:99999}'.format(1) }}", "width"),
        ("{{ '{:{}}'.format(1, 99999) }}", "width"),
        ("{% set s = 'a' * 9999 %}{{ s.replace('a', s) | length }}", "size limit"),
        ("{% set s = 'a' * 9999 %}{{ s | join(s) | length }}", "size limit"),
        ("{% set s = 'a' * 9999 %}{% for i in s %}{{ s }}{% endfor %}", "size limit"),
        ("{% set s = 'a' * 9999 %}" + "{% set s = s ~ s %}" * 9, "size limit"),
        ("{% set s = [0] * 9999 %}" + "{% set s = s + s %}" * 9, "size limit"),
        ("{% set s = [0] * 9999 %}" + "{{ s.extend(s) }}" * 9, "size limit"),
        ("{% set n = 999 ** 999 %}" + "{% set n = n * n %}" * 9, "number is too large"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recursion"),
    ],
)
async def test_failures_are_value_errors_that_name_the_cause(template, cause, monkeypatch):
    monkeypatch.setattr(template_sandbox, "MAX_SIZE", 1 << 20)
    with pytest.raises(ValueError, match=cause):
        await TextFormatter().format_string(template)


@pytest.mark.parametrize(
    "template",
    [ENDLESS, "{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(40) }}"],
)
async def test_a_silent_endless_template_times_out(template):
    with pytest.raises(ValueError, match="timed out"):
        await TextFormatter().format_string(template, BIG, timeout=0.05)


async def test_the_loop_runs_meanwhile_and_cancelling_frees_the_thread():
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(1))
    started = asyncio.Event()
    rendering = asyncio.create_task(
        TextFormatter().format_string(
            "{{ begin() }}" + ENDLESS,
            BIG,
            begin=lambda: loop.call_soon_threadsafe(started.set),
            timeout=120,
        )
    )
    await started.wait()
    rendering.cancel()
    assert await asyncio.wait_for(TextFormatter().format_string("free"), 60) == "free"
