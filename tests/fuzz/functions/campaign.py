"""Fuzz `jit` for a long time: `PYTHONPATH=tests python -m fuzz.functions 0:10000 --processes 16`."""

import argparse
import ast
import collections
import time

import cl_core as cl
from fuzz import workers
from fuzz.functions import arguments, library, statements
from fuzz.functions.trial import trial
from restrictions import resolve


def text_of(seed):
    """The module that a seed gives on the current device."""
    if seed % 5 == 4:
        return library.generate(seed, "fp64" in cl.device().features)
    return statements.generate(seed, arguments.dtype_of(seed, True).startswith("float"))


def _reduced(text, disagrees):
    """A module without the statements that its disagreement does not need."""
    tree = ast.parse(text)
    blocks = [getattr(node, name, None) for node in ast.walk(tree.body[-1]) for name in ("body", "orelse")]
    blocks.append(getattr(tree.body[-1].body[-1].value, "elts", None))
    for block in (each for each in blocks if isinstance(each, list)):
        for place in reversed(range(len(block))):
            before = block[:]
            if ast.unparse(block[place]) not in ("i += 1", "j += 1", "h += 1"):  # Those end a `while`.
                block[place : place + 1] = [ast.Pass()] * (
                    len(block) == 1 and isinstance(before[0], ast.stmt)
                )
                if not disagrees(ast.unparse(tree)):
                    block[:] = before
    used = ast.unparse(tree.body[-1])
    tree.body[:-1] = [helper for helper in tree.body[:-1] if f"{getattr(helper, 'name', '')}(" in used]
    return ast.unparse(tree) + "\n"


def _try(seed, options):
    def run(text):
        return trial(text, seed, options.calls, options.simulate)

    outcome = run(text := text_of(seed))
    if outcome.disagreement and options.reduce:
        kind = outcome.disagreement.kind
        text = _reduced(text, lambda smaller: getattr(run(smaller).disagreement, "kind", "") == kind)
        outcome = run(text)
    return outcome, text


def _work(pipe, options):
    while (seed := pipe.recv()) is not None:
        pipe.send(_try(seed, options))


def main():
    parser = argparse.ArgumentParser("python -m fuzz.functions", description=__doc__)
    workers.add_arguments(parser)
    parser.add_argument("--calls", type=int, default=4, help="of each function")
    parser.add_argument("--simulate", action="store_true", help="run kernels in the simulator, to find races")
    parser.add_argument("--reduce", action="store_true", help="shrink each function that disagrees")
    options = parser.parse_args()
    if options.device:
        cl.set_device(resolve(options.device))
    counts, failed, started = collections.Counter(), collections.defaultdict(list), time.monotonic()
    for seed, (found, problem), text in workers.outcomes(_work, options):
        counts += found + collections.Counter(["seeds"])
        if problem:
            failed[problem.kind].append(seed)
            print(f"\nseed {seed}: {problem.kind}", flush=True)
            text = text or text_of(seed)
            if options.save:
                options.save.mkdir(parents=True, exist_ok=True)
                (options.save / f"{seed}.txt").write_text(f"# {seed}\n{text}", "utf-8")
            if sum(map(len, failed.values())) <= options.show:
                print(problem.detail, text[text.index("def f(") :], sep="\n", flush=True)
    return workers.summarise(cl.device(), options, counts, failed, started)
