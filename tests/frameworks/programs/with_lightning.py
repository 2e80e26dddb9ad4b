import lightning
import torch

from common import FOLDER, batches, network, report


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = network()

    def training_step(self, batch):
        loss = torch.nn.functional.mse_loss(self.network(batch[0]), batch[1])
        self.log("loss", loss, sync_dist=True, on_epoch=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-2)


trainer = lightning.Trainer(
    accelerator="cpu",
    devices=2,
    strategy="ddp",
    max_epochs=2,
    default_root_dir=FOLDER,
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(model := Regression(), batches(64))
report(loss=trainer.callback_metrics["loss_epoch"], weights=model.state_dict())
