"""A fitted surrogate's quality in plain words."""

import numpy as np

from sciml_opt.surrogates.surrogate import Surrogate


def scores(model: Surrogate) -> dict[str, dict[str, str]]:
    """For each output, its held-out figures as text."""
    held = model.held_out()
    figures = {
        "RMSE": (held.rmse, "{:.4g}"),
        "MAE": (held.mae, "{:.4g}"),
        "RMAE": (held.rmae, "{:.3g}%"),
        "R2": (held.r2, "{:.5f}"),
    }
    figures["95% band holds"] = held.coverage, "{:.1%}"
    return {
        output: {name: style.format(np.atleast_1d(values)[k]) for name, (values, style) in figures.items()}
        for k, output in enumerate(model.outputs)
    }


def fit_summary(model: Surrogate) -> str:
    shares, figures = model.importance(), scores(model)
    kinds = [
        f"{name}{f' ({len(c.categories)} categories)' * bool(c.categories)}"
        for name, c in zip(shares, model.columns, strict=True)
    ]
    lines = [f"{len(model.y)} rows. Inputs: {', '.join(kinds)}"]
    for k, (output, own) in enumerate(zip(model.outputs, model.models, strict=True)):
        ranked = sorted(
            ((float(np.atleast_1d(share)[k]), name) for name, share in shares.items()), reverse=True
        )
        lines += [
            "",
            f"{output}: {own}",
            "  Held out: " + ", ".join(f"{name} {text}" for name, text in figures[output].items()),
        ]
        lines.append("  Importance: " + ", ".join(f"{name} {share:.0%}" for share, name in ranked))
        if len(own.ranking) > 1:
            lines += ["  Ranking by cross-validated RMSE:"]
            lines += [
                f"    {name:<11}{rmse:>10.4g}{f'   weight {weight:.0%}' * bool(weight)}"
                for name, rmse, weight in own.ranking
            ]
    return "\n".join(lines)
