"""PyTorch networks with seeded random weights. Nothing here needs a network connection."""

import torch
from torch import nn


class FirstOutput(nn.Module):
    """Gives a transformers model positional inputs and one tensor as its result."""

    def __init__(self, model: nn.Module, input_names: list[str]):
        super().__init__()
        self.model = model
        self.input_names = input_names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.input_names, inputs, strict=True)))[0]


class DecoderStep(nn.Module):
    """Takes the cache as each layer's keys and values, and returns them after the logits."""

    def __init__(self, model: nn.Module):
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        import transformers

        tokens, mask, positions, *past = inputs
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
            cache.layers[layer].keys, cache.layers[layer].values = keys, values
        logits = self.model(
            tokens, attention_mask=mask, position_ids=positions, past_key_values=cache
        ).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


@torch.no_grad()
def as_if_trained(model: nn.Module) -> nn.Module:
    """Replaces the zeros and ones that layers start with, which would hide faults."""
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.1)
        elif parameter.ndim == 1:
            parameter.uniform_(0.3, 0.9)
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        model.train()(torch.randn(2, 3, 224, 224))
    return model.eval()


def from_torchvision(name: str) -> nn.Module:
    import torchvision

    torch.manual_seed(0)
    return as_if_trained(torchvision.models.get_model(name))


def from_timm(name: str, **settings: object) -> nn.Module:
    import timm

    torch.manual_seed(0)
    return as_if_trained(timm.create_model(name, **settings))


def trained(name: str) -> nn.Module:
    import timm

    return timm.create_model(name, pretrained=True).eval()


def from_transformers(kind: str, input_names: list[str], **settings: object) -> nn.Module:
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, use_cache=False, **settings)
    return as_if_trained(FirstOutput(transformers.AutoModel.from_config(config), input_names))


def decoder_step(kind: str, **settings: object) -> nn.Module:
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings)
    return as_if_trained(DecoderStep(transformers.AutoModelForCausalLM.from_config(config)))


class UNet(nn.Module):
    """Each level halves the image and doubles the channels."""

    def __init__(self, inputs: int, channels: int, levels: int):
        super().__init__()

        def block(inputs: int) -> nn.Module:
            return nn.Sequential(
                *(
                    layer
                    for width in (inputs, channels)
                    for layer in (
                        nn.Conv2d(width, channels, 3, padding=1),
                        nn.GroupNorm(8, channels),
                        nn.SiLU(),
                    )
                )
            )

        self.levels = levels
        self.down = block(inputs)
        if levels > 1:
            self.inner = nn.Sequential(
                nn.MaxPool2d(2),
                UNet(channels, 2 * channels, levels - 1),
                nn.ConvTranspose2d(2 * channels, channels, 2, stride=2),
            )
            self.up = block(2 * channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.down(x)
        return self.up(torch.cat([x, self.inner(x)], 1)) if self.levels > 1 else x


def unet(channels: int, levels: int) -> nn.Module:
    torch.manual_seed(0)
    return as_if_trained(nn.Sequential(UNet(3, channels, levels), nn.Conv2d(channels, 4, 1)))


def bert(layers: int, hidden: int, heads: int) -> nn.Module:
    return from_transformers(
        "bert",
        ["input_ids", "attention_mask", "token_type_ids"],
        num_hidden_layers=layers,
        hidden_size=hidden,
        num_attention_heads=heads,
        intermediate_size=4 * hidden,
    )
