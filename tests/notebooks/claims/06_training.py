# ruff: noqa: F821
assert accuracy > 0.85
assert viz.evaluate(two_layer_clf, test).accuracy > 0.85
assert viz.evaluate(tutorial_clf, test).accuracy > 0.85
assert (
    abs(
        tutorial_model(numericalize([review])).sigmoid().item()
        - tutorial_clf.predict_proba([review])[0, 1]
    )
    < 1e-5
)
assert scores.iloc[:2].max() < 0.8 < 0.9 < scores.iloc[2]
validation_losses = [epoch.dev_loss for epoch in overfit_clf.history.epochs]
assert validation_losses[-1] > 1.1 * min(validation_losses)
assert overfit_clf.history.epochs[-1].train_accuracy > 0.99
assert min(norms_before) > 0.5 and all(abs(norm - 0.5) < 1e-4 for norm in norms_after)
assert last_epochs.dev_loss.idxmax() == "no regularization"
assert mr_scores.min() > 0.72 and mr_scores.max() - mr_scores.min() < 0.05
