"""Rows that are run together, hidden states and sliding windows, against ordinary forward passes."""

import asyncio
import json
import random
import shutil

import pytest

from calibrant.core.errors import RowError
from local_judge.questions import ask, criterion, plain_probability, query, rating, run

torch = pytest.importorskip("torch", reason="the `local` extra is not installed")


def prompt_of(engine, request, index=0):
    question = request["asks"][index]
    return engine.chat.prompt(request["system"], request["context"] + question["text"])


def assert_as_alone(engine, requests):
    for request, results in zip(requests, run(engine, *requests), strict=True):
        for index, shares in enumerate(results):
            prompt = prompt_of(engine, request, index)
            yes, no = (plain_probability(engine, prompt, engine.chat.encode(word)) for word in ("Yes", "No"))
            assert shares["Yes"] == pytest.approx(yes / (yes + no), abs=1e-3)


def test_any_batch_after_any_others_gives_what_plain_passes_give(small_model, exact_engine):
    dice, questions = random.Random(0), [criterion(), criterion("It gives a date.")]
    for _ in range(5):
        outputs = dice.choices(["Soon.", "Soon. Or never.", "No."], k=dice.randint(1, 3))
        asked = [query(*dice.sample(questions, dice.randint(1, 2)), output=each) for each in outputs]
        assert_as_alone(exact_engine, [*map(small_model.request, asked)])


def test_rows_are_explained_together_as_they_are_alone_without_being_read_again(small_model, exact_engine):
    outputs = [f"{word} " * 40 for word in ("Late.", "Sorry!")]
    run(exact_engine, *(small_model.request(query(criterion(), output=each)) for each in outputs))
    asked = (query(criterion(), output=each, wants="explanations", given=("none",)) for each in outputs)
    requests, computed = [small_model.request(each) | {"max_tokens": 8} for each in asked], []
    with exact_engine.network.register_forward_pre_hook(lambda _, args: computed.append(args[0].shape[1])):
        together = run(exact_engine, *requests)
    assert (len(computed) <= 8, computed[0] < 100) == (True, True)
    assert together == [run(exact_engine, each)[0] for each in requests]


def test_a_hidden_state_is_that_layers_and_no_later_layer_runs(small_model, exact_engine):
    network, later = exact_engine.network, []
    asked = [query(criterion(), output=each, wants="states", depth=0.4) for each in ("Red.", "Blue.")]
    requests = [small_model.request(each) for each in asked]
    run(exact_engine, requests[0])  # Its prompt is then in memory, though the last tokens have to be run again.
    with network.model.layers[12].register_forward_pre_hook(lambda *_: later.append(1)):
        states = run(exact_engine, *requests)
    assert later == []
    for each, request, reply in zip(asked, requests, states, strict=True):
        [answer] = small_model.read(each, json.dumps(reply))
        plain = network(torch.tensor([prompt_of(exact_engine, request)]), output_hidden_states=True).hidden_states[12]
        assert answer.state == pytest.approx(
            torch.nn.functional.rms_norm(plain[0, -20:], [576]).mean(0).tolist(), abs=0.01
        )
    assert_as_alone(exact_engine, [small_model.request(query(criterion(), output="Red."))])


async def test_one_rows_trouble_leaves_the_rest_of_its_batch_alone(small_model):
    asked = [ask(small_model, query(rating(), output=each)) for each in ("Fine.", "word " * 9000, "Good.")]
    state = ask(small_model, query(rating(), wants="states", depth=0.1))
    *answers, reply = await asyncio.gather(*asked, state, return_exceptions=True)
    assert [type(each) for each in answers] == [tuple, RowError, tuple]
    assert len(reply[0].state) == 576


@pytest.mark.parametrize(
    ("family", "more"), [("Mistral", {}), ("Qwen2", {"use_sliding_window": True, "max_window_layers": 1})]
)
def test_a_sliding_window_is_applied_and_is_not_the_context(
    small_model, small_folder, tmp_path, monkeypatch, family, more
):
    import transformers

    from calibrant.models.local import engine, network

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=49152, num_hidden_layers=2, sliding_window=16, initializer_range=0.3, **sizes, **more
    )
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(small_folder / name, tmp_path)
    monkeypatch.setattr(network, "choose_hardware", lambda: ("cpu", torch.float32))
    assert_as_alone(engine.Engine(tmp_path), [small_model.request(query(criterion(), criterion("It is short.")))])
