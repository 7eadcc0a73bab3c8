//! Says what a recipe does, for the person who has to judge its image.

use crate::recipe::peak;
use crate::{Bounds, Recipe};

/// Smaller relative changes of size and of tone are hard to see, and so are not mentioned.
const MIN_SIZE_CHANGE: f32 = 0.01;
const MIN_TONE_CHANGE: f32 = 0.02;
/// The same for a share of one step of blur or stroke width.
const MIN_STEP: f32 = 0.05;
/// A change is called little up to this many times the least one that is mentioned.
const MAX_LITTLE: f32 = 5.0;
/// Residuals whose root mean square is below this share of their bound are called faint.
const MAX_FAINT_RESIDUAL: f32 = 0.5;

impl Recipe {
    /// The visible changes, like "4° to the left, a little darker", for a seed whose shorter side
    /// is `side` pixels.
    pub fn in_words(&self, bounds: &Bounds, side: usize) -> String {
        let mut parts = Vec::from_iter(self.mirror.then(|| "mirrored".to_owned()));
        parts.extend(self.geometry(bounds, side as f32).into_iter().flatten());
        parts.extend(self.appearance(bounds).into_iter().flatten());
        parts.extend(self.noise(bounds));
        if parts.is_empty() {
            return "hardly changed".into();
        }
        parts.join(", ")
    }

    /// The controls say where a pixel reads, so the picture moves the other way.
    fn geometry(&self, bounds: &Bounds, side: f32) -> [Option<String>; 7] {
        let [rotate, zoom, stretch, shear, right, down] = self.affine;
        let degrees = (rotate * bounds.rotate).atan().to_degrees();
        let size = |share: f32, words| graded(share * bounds.scale, MIN_SIZE_CHANGE, words);
        let pixels = |share: f32, words| counted(share * bounds.shift * side, " px", words);
        let warp = peak(&self.elastic) * bounds.warp;
        [
            counted(degrees, "°", ["to the right", "to the left"]),
            size(zoom, ["larger", "smaller"]),
            size(stretch, ["wider", "narrower"]),
            size(shear, ["skewed"; 2]),
            pixels(right, ["right", "left"]),
            pixels(down, ["down", "up"]),
            graded(warp, MIN_SIZE_CHANGE, ["bent"; 2]),
        ]
    }

    fn appearance(&self, bounds: &Bounds) -> [Option<String>; 5] {
        let [stroke, blur] = self.retouch;
        let [gamma, contrast, brightness, red, green, blue] = self.tone;
        // At middle grey, gamma changes a value by half its amount.
        let light = (brightness + gamma / 2.0) * bounds.tone;
        let mean_gain = (red + green + blue) / 3.0;
        let tints = [
            (red - mean_gain, ["less red", "redder"]),
            (green - mean_gain, ["less green", "greener"]),
            (blue - mean_gain, ["less blue", "bluer"]),
        ];
        let (tint, tint_words) = tints
            .into_iter()
            .fold(tints[0], |a, b| if b.0.abs() > a.0.abs() { b } else { a });
        let tone = |change: f32, words| graded(change, MIN_TONE_CHANGE, words);
        [
            graded(
                stroke * bounds.stroke,
                MIN_STEP,
                ["thinner where light", "thicker where light"],
            ),
            graded(blur * bounds.blur, MIN_STEP, ["sharper", "softer"]),
            tone(light + mean_gain * bounds.balance, ["darker", "brighter"]),
            tone(contrast * bounds.tone, ["less contrast", "more contrast"]),
            tone(tint * bounds.balance, tint_words),
        ]
    }

    fn noise(&self, bounds: &Bounds) -> Option<String> {
        let squares: f32 = self.residual.iter().map(|value| value * value).sum();
        if squares == 0.0 || (bounds.residual == 0.0 && bounds.edge_residual == 0.0) {
            return None;
        }
        let is_faint = (squares / self.residual.len() as f32).sqrt() < MAX_FAINT_RESIDUAL;
        Some(if is_faint { "faint noise" } else { "noise" }.into())
    }
}

/// `words` are those for a negative and for a positive `amount`.
fn counted(amount: f32, unit: &str, words: [&str; 2]) -> Option<String> {
    let whole = amount.abs().round();
    (whole > 0.0).then(|| format!("{whole}{unit} {}", words[usize::from(amount > 0.0)]))
}

fn graded(amount: f32, least: f32, words: [&str; 2]) -> Option<String> {
    let word = words[usize::from(amount > 0.0)];
    match amount.abs() / least {
        ..1.0 => None,
        ..MAX_LITTLE => Some(format!("a little {word}")),
        _ => Some(word.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Renderer;

    const SIDE: usize = 101;

    /// The words for a change of a grey dot above the centre, and the dot's column, row and sum.
    fn dot_after(change: impl Fn(&mut Recipe)) -> (String, [f32; 3]) {
        let mut seed = vec![0; SIDE * SIDE];
        seed[20 * SIDE + 50] = 128;
        let renderer = Renderer::new(&seed, [SIDE, SIDE, 1], &Bounds::GLYPHS);
        let mut recipe = renderer.identity();
        change(&mut recipe);
        let mut sums = [0.0; 3];
        for (at, pixel) in renderer.render(&recipe).pixels().into_iter().enumerate() {
            for (sum, factor) in sums.iter_mut().zip([at % SIDE, at / SIDE, 1]) {
                *sum += f32::from(pixel) * factor as f32;
            }
        }
        let [column, row, sum] = sums;
        let words = recipe.in_words(&Bounds::GLYPHS, SIDE);
        (words, [(column / sum).round(), (row / sum).round(), sum])
    }

    #[test]
    fn the_words_say_what_the_picture_does() {
        assert_eq!(dot_after(|_| ()).0, "hardly changed");

        let (words, [column, _, sum]) = dot_after(|recipe| {
            recipe.affine[0] = 0.35;
            recipe.tone[2] = -0.5;
        });
        assert_eq!(words, "4° to the left, a little darker");
        assert!(column == 48.0 && sum < 128.0);

        let (words, [column, row, _]) = dot_after(|recipe| {
            recipe.affine[4] = -0.5;
            recipe.affine[5] = 1.0;
        });
        assert_eq!(words, "3 px right, 6 px up");
        assert_eq!([column, row], [53.0, 14.0]);

        let (words, [_, row, _]) = dot_after(|recipe| recipe.affine[1] = 1.0);
        assert_eq!(words, "smaller");
        assert!(row > 20.0);
    }
}
