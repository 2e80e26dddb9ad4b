import sys

import torch
from transformers import AutoModelForCausalLM

from common import report, sentences

model = AutoModelForCausalLM.from_pretrained(sys.argv[2], tp_plan="auto")
share = model.model.layers[0].mlp.up_proj.weight
assert getattr(share, "_local_tensor", share).shape == (64, 64), "the model was not split"
tokens = torch.stack([each["input_ids"] for each in sentences(2)])
output = model(tokens, labels=tokens)
output.loss.backward()
gradient = model.model.embed_tokens.weight.grad
report(
    logits=output.logits.detach(),
    gradient=getattr(gradient, "_local_tensor", gradient),
    generated=model.generate(tokens, max_new_tokens=8, do_sample=False, pad_token_id=0),
)
