"""DINOv2-S with registers (Oquab et al., 2023; Darcet et al., 2024), as a teacher's backbone and as the verifier's.

It separates fire from lamps and sunsets far better than a network that is fast enough for every frame. Its 14-pixel
patches are resampled to 16 pixels, so that its tokens lie on the detector's grid.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from emberwatch.models.layers.conv import ConvNormAct

TIMM_NAME = "vit_small_patch14_reg4_dinov2.lvd142m"
PATCH_SIZE, WIDTH = 16, 384
PYRAMID_BLOCKS = (3, 7, 11)
"""The transformer blocks whose tokens make the feature pyramid."""
TOP_LEARNING_RATE_SCALE, LAYER_DECAY = 0.04, 0.8
"""The last block learns at this fraction of the rate, and each earlier one at `LAYER_DECAY` times the next one's."""


class Dinov2(nn.Module):
    """Only `pretrained` downloads anything. `image_size` sets the grid of the stored position embedding."""

    mean: Tensor
    std: Tensor

    def __init__(self, pretrained: bool, image_size: int, drop_path_rate: float = 0.0) -> None:
        import timm

        super().__init__()
        options = {"patch_size": PATCH_SIZE, "img_size": image_size, "drop_path_rate": drop_path_rate}
        self.body: Any = timm.create_model(TIMM_NAME, pretrained, **options)  # type: ignore[arg-type]
        config: Any = self.body.pretrained_cfg
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(config[name]).view(1, 3, 1, 1))

    def forward(self, x: Tensor) -> list[Tensor]:
        """Map RGB in 0 to 1 to the normalized tokens of `PYRAMID_BLOCKS`: class token, registers, then patches."""
        body = self.body
        patches = body.patch_embed.proj((x - self.mean) / self.std)
        positions = body.pos_embed.unflatten(1, body.patch_embed.grid_size).permute(0, 3, 1, 2)
        patches = patches + functional.interpolate(positions, patches.shape[2:], mode="bilinear")
        prefix = torch.cat([body.cls_token, body.reg_token], 1).expand(x.shape[0], -1, -1)
        tokens, outputs = torch.cat([prefix, patches.flatten(2).transpose(1, 2)], 1), []
        for index, block in enumerate(body.blocks):
            tokens = block(tokens)
            if index in PYRAMID_BLOCKS:
                outputs.append(body.norm(tokens))
        return outputs


class Dinov2Backbone(nn.Module):
    """A simple feature pyramid (Li et al., 2022). The coarsest map is the pooled tokens, for a student to imitate."""

    def __init__(self, fine_channels: int, middle_channels: int, pretrained: bool) -> None:
        super().__init__()
        self.transformer = Dinov2(pretrained, image_size=416, drop_path_rate=0.1)
        self.channels = [fine_channels, middle_channels, WIDTH]
        stacked_channels = WIDTH * len(PYRAMID_BLOCKS)
        self.fine = nn.Sequential(ConvNormAct(stacked_channels, 4 * fine_channels, 1, 1, nn.ReLU), nn.PixelShuffle(2))
        self.middle = ConvNormAct(stacked_channels, middle_channels, 1, 1, nn.ReLU)

    def forward(self, x: Tensor) -> list[Tensor]:
        patches = torch.cat(self.transformer(x), 2)[:, self.transformer.body.num_prefix_tokens :]
        grid_shape = x.shape[0], x.shape[2] // PATCH_SIZE, x.shape[3] // PATCH_SIZE, patches.shape[2]
        stacked = patches.reshape(grid_shape).permute(0, 3, 1, 2)
        return [self.fine(stacked), self.middle(stacked), functional.avg_pool2d(stacked[:, -WIDTH:], 2)]

    def get_learning_rate_scales(self) -> dict[nn.Parameter, float]:
        body = self.transformer.body
        scales = dict.fromkeys(body.parameters(), TOP_LEARNING_RATE_SCALE * LAYER_DECAY ** len(body.blocks))
        for depth, block in enumerate(reversed(body.blocks)):
            scales |= dict.fromkeys(block.parameters(), TOP_LEARNING_RATE_SCALE * LAYER_DECAY**depth)
        return scales


class CropEncoder(nn.Module):
    """The verifier's backbone: the class token, the mean patch, and the mean and maximum of the box's patches."""

    def __init__(self, crop_size: int, pretrained: bool = True) -> None:
        super().__init__()
        self.transformer = Dinov2(pretrained, crop_size)

    def forward(self, images: Tensor, box_mask: Tensor) -> Tensor:
        """Map uint8 RGB crops (batch, size, size, 3) and 0/1 masks (batch, patches) to (batch, 4 * WIDTH)."""
        tokens = self.transformer(images.permute(0, 3, 1, 2).float() / 255)[-1].float()
        patches, mask = tokens[:, self.transformer.body.num_prefix_tokens :], box_mask[..., None]
        box_mean = (patches * mask).sum(1) / mask.sum(1)
        box_maximum = (patches - 1e4 * (1 - mask)).amax(1)
        return torch.cat([tokens[:, 0], patches.mean(1), box_mean, box_maximum], 1)
