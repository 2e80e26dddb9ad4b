from transformers import Trainer, TrainingArguments

from common import FOLDER, language_model, report, sentences

settings = TrainingArguments(
    FOLDER,
    use_cpu=True,
    ddp_backend="gloo",
    max_steps=8,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    learning_rate=1e-2,
    save_steps=4,
    report_to=[],
    disable_tqdm=True,
)
trainer = Trainer(language_model(), settings, train_dataset=sentences(64))
loss = trainer.train().training_loss
predictions = trainer.predict(sentences(7)).predictions  # Unequal shares, so it pads and trims.
report(loss=loss, predictions=predictions, weights=trainer.model.state_dict())
