//! The user's say in which transformations keep a label, and in how far each may go.

use clap::ValueEnum;
use mutaug_transforms::Bounds;
use serde::{Deserialize, Serialize};

use super::profile::Profile;
use crate::train::suggestion;

/// How much the search changes its seeds.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Changes {
    /// As little as does the job, on seeds that are easy to judge.
    #[default]
    Least,
    /// As much as the bounds allow, on any seeds. Photos may be warped.
    Full,
}

/// One kind of transformation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Rotate,
    Scale,
    Shift,
    Warp,
    Stroke,
    Blur,
    Tone,
    Colour,
    Noise,
    EdgeNoise,
    Mirror,
}

impl Kind {
    pub const ALL: [Self; 11] = [
        Self::Rotate,
        Self::Scale,
        Self::Shift,
        Self::Warp,
        Self::Stroke,
        Self::Blur,
        Self::Tone,
        Self::Colour,
        Self::Noise,
        Self::EdgeNoise,
        Self::Mirror,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rotate => "rotate",
            Self::Scale => "scale",
            Self::Shift => "shift",
            Self::Warp => "warp",
            Self::Stroke => "stroke",
            Self::Blur => "blur",
            Self::Tone => "tone",
            Self::Colour => "colour",
            Self::Noise => "noise",
            Self::EdgeNoise => "edge-noise",
            Self::Mirror => "mirror",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Rotate => "°",
            Self::Noise => " grey levels",
            Self::Mirror => "",
            _ => "%",
        }
    }

    /// The largest bound, in its unit. Beyond it, the renderer would fold the picture, enlarge it
    /// as it turns it, or invert its tones.
    fn max(self) -> f32 {
        match self {
            Self::Rotate => 30.0,
            Self::Scale => 30.0,
            Self::Warp => 6.0,
            Self::Shift | Self::Colour | Self::EdgeNoise | Self::Noise => 50.0,
            Self::Tone => 90.0,
            Self::Stroke | Self::Blur => 100.0,
            Self::Mirror => 1.0,
        }
    }

    /// Its bound, in its unit.
    pub fn bound_in(self, bounds: &Bounds) -> f32 {
        let mut bounds = *bounds;
        match self {
            Self::Mirror => f32::from(bounds.mirror),
            Self::Rotate => bounds.rotate.atan().to_degrees(),
            Self::Noise => bounds.residual,
            _ => self
                .share_in(&mut bounds)
                .map_or(0.0, |share| 100.0 * *share),
        }
    }

    /// The `bounds` with every other kind off.
    pub fn alone_in(self, bounds: &Bounds) -> Bounds {
        let mut alone = *bounds;
        for other in Self::ALL.into_iter().filter(|&other| other != self) {
            other.set(&mut alone, 0.0);
        }
        alone
    }

    fn set(self, bounds: &mut Bounds, bound: f32) {
        let bound = bound.min(self.max());
        match self {
            Self::Mirror => bounds.mirror = bound > 0.0,
            Self::Rotate => bounds.rotate = bound.to_radians().tan(),
            Self::Noise => bounds.residual = bound,
            _ => {
                if let Some(share) = self.share_in(bounds) {
                    *share = bound / 100.0;
                }
            }
        }
    }

    fn share_in(self, bounds: &mut Bounds) -> Option<&mut f32> {
        match self {
            Self::Scale => Some(&mut bounds.scale),
            Self::Shift => Some(&mut bounds.shift),
            Self::Warp => Some(&mut bounds.warp),
            Self::Stroke => Some(&mut bounds.stroke),
            Self::Blur => Some(&mut bounds.blur),
            Self::Tone => Some(&mut bounds.tone),
            Self::Colour => Some(&mut bounds.balance),
            Self::EdgeNoise => Some(&mut bounds.edge_residual),
            Self::Rotate | Self::Noise | Self::Mirror => None,
        }
    }

    /// Its bound where the user asks for it and the profile has none.
    fn usual_bound(self) -> f32 {
        match self {
            Self::Stroke => self.bound_in(&Bounds::GLYPHS),
            _ => self.bound_in(&Bounds::MIRRORED_PHOTOS),
        }
    }

    fn named(word: &str) -> Result<Self, String> {
        let name = word.trim().to_lowercase().replace('_', "-");
        let name = name.replace("color", "colour");
        let found = Self::ALL.into_iter().find(|kind| kind.name() == name);
        found.ok_or_else(|| {
            let hint = suggestion(&name, Self::ALL.map(Self::name));
            format!("there is no transformation {word:?}{hint}")
        })
    }
}

/// The settings that decide a run's [`Bounds`].
#[derive(Clone, Debug)]
pub struct Transforms {
    pub profile: Profile,
    pub changes: Changes,
    /// If there are any, the profile's other kinds are off.
    only: Vec<Kind>,
    added: Vec<Kind>,
    forbidden: Vec<Kind>,
    strength: f32,
    given_bounds: Vec<(Kind, f32)>,
}

impl Transforms {
    /// `kinds` are the words of `--transforms`, and `bounds` those of `--bounds`.
    pub fn new(
        profile: Profile,
        changes: Changes,
        kinds: &[String],
        strength: f32,
        bounds: &[String],
    ) -> Result<Self, String> {
        let mut transforms = Self {
            profile,
            changes,
            only: Vec::new(),
            added: Vec::new(),
            forbidden: Vec::new(),
            strength,
            given_bounds: Vec::new(),
        };
        for word in kinds {
            let result = transforms.take_kind(word.trim());
            result.map_err(|cause| format!("--transforms: {cause}"))?;
        }
        for word in bounds {
            let bound = parse_bound(word).map_err(|cause| format!("--bounds: {cause}"))?;
            transforms.given_bounds.push(bound);
        }
        Ok(transforms)
    }

    fn take_kind(&mut self, word: &str) -> Result<(), String> {
        let forbidden = word.strip_prefix("no-").or(word.strip_prefix('-'));
        let (list, name) = match (forbidden, word.strip_prefix('+')) {
            (Some(name), _) => (&mut self.forbidden, name),
            (None, Some(name)) => (&mut self.added, name),
            (None, None) => (&mut self.only, word),
        };
        let kind = Kind::named(name)?;
        list.push(kind);
        if self.forbidden.contains(&kind) && self.is_asked_for(kind) {
            return Err(format!("`{}` is both allowed and forbidden", kind.name()));
        }
        Ok(())
    }

    fn is_asked_for(&self, kind: Kind) -> bool {
        self.only.contains(&kind) || self.added.contains(&kind)
    }

    /// Whoever forbids noise, or leaves it out, means the noise at edges too.
    fn allows(&self, kind: Kind) -> bool {
        let is_among = |list: &[Kind]| {
            list.contains(&kind) || (kind == Kind::EdgeNoise && list.contains(&Kind::Noise))
        };
        self.is_asked_for(kind)
            || (!is_among(&self.forbidden) && (self.only.is_empty() || is_among(&self.only)))
    }

    /// The bounds for images of this `profile`, which is not `auto`.
    pub fn bounds(&self, profile: Profile) -> Bounds {
        let mut bounds = profile.bounds();
        if self.changes == Changes::Least {
            bounds.cubic = true;
            if profile == Profile::Glyphs {
                // Real glyphs are sharp, and other models misread blurred ones.
                bounds.blur = 0.0;
            } else {
                // Even a slight warp shows in frames, horizons and round signs.
                bounds.warp = 0.0;
            }
        }
        for kind in Kind::ALL {
            let of_profile = kind.bound_in(&bounds);
            let mut given = self.given_bounds.iter();
            let bound = match given.rfind(|(own, _)| *own == kind) {
                _ if !self.allows(kind) => 0.0,
                Some(&(_, given)) => self.strength * given,
                None if of_profile == 0.0 && self.is_asked_for(kind) => {
                    self.strength * kind.usual_bound()
                }
                None => self.strength * of_profile,
            };
            // Converting to the unit and back could change the last bit.
            if bound != of_profile {
                kind.set(&mut bounds, bound);
            }
        }
        bounds
    }
}

/// Reads a word like `rotate=5` or `scale=10%`.
fn parse_bound(word: &str) -> Result<(Kind, f32), String> {
    let Some((name, amount)) = word.split_once('=') else {
        return Err(format!("{word:?} has no amount; write it like rotate=5"));
    };
    let kind = Kind::named(name)?;
    if kind == Kind::Mirror {
        return Err("mirroring has no amount; use --transforms +mirror".into());
    }
    let (name, unit, max) = (kind.name(), kind.unit(), kind.max());
    let number = amount.trim().trim_end_matches(unit).trim().parse::<f32>();
    match number {
        Ok(number) if unit == "%" && number > 0.0 && number < 1.0 && !amount.contains('%') => {
            Err(format!(
                "{name}={number} could be a fraction or a percentage; write {}% or {number}%",
                (1e4 * number).round() / 100.0
            ))
        }
        Ok(number) if (0.0..=max).contains(&number) => Ok((kind, number)),
        _ => Err(format!(
            "{name} must be from 0 to {max}{unit}, and is {amount:?}"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_photos(kinds: &str, strength: f32, bounds: &str) -> Result<Bounds, String> {
        let words = |text: &str| Vec::from_iter(text.split_whitespace().map(String::from));
        let profile = Profile::Photos;
        let transforms = Transforms::new(
            profile,
            Changes::Least,
            &words(kinds),
            strength,
            &words(bounds),
        )?;
        Ok(transforms.bounds(profile))
    }

    fn kinds_on(kinds: &str) -> String {
        let bounds = of_photos(kinds, 1.0, "").unwrap();
        let on = Kind::ALL
            .into_iter()
            .filter(|kind| kind.bound_in(&bounds) > 0.0);
        Vec::from_iter(on.map(Kind::name)).join(" ")
    }

    #[test]
    fn kinds_are_listed_added_or_forbidden() {
        let usual = "rotate scale shift blur tone colour noise edge-noise";
        assert_eq!(kinds_on(""), usual);
        assert_eq!(kinds_on("+mirror"), format!("{usual} mirror"));
        assert_eq!(kinds_on("no-rotate -noise -Color"), "scale shift blur tone");
        assert_eq!(kinds_on("warp noise"), "warp noise edge-noise");
    }

    #[test]
    fn the_strength_scales_the_bounds_of_the_profile_and_of_the_user() {
        let bounds = of_photos("", 0.5, "rotate=20° warp=0.5% noise=0").unwrap();
        assert!((bounds.rotate - 0.176_327).abs() < 1e-6, "tan(10°)");
        assert_eq!([bounds.warp, bounds.residual], [0.0025, 0.0]);
        assert!((bounds.tone - 0.1).abs() < 1e-6);
    }

    #[test]
    fn full_changes_keep_the_bounds_of_stored_runs() {
        let glyphs = [0.2, 0.12, 0.06, 0.03, 0.5, 0.5, 0.15, 0.1, 0.0, 0.12];
        let photos = [0.1, 0.06, 0.04, 0.02, 0.0, 0.4, 0.2, 0.06, 3.0, 0.06];
        let appearance = [0.0, 0.0, 0.0, 0.0, 0.0, 0.4, 0.3, 0.06, 3.0, 0.06];
        for (profile, amounts, switches) in [
            (Profile::Glyphs, glyphs, [false, true, false]),
            (Profile::Photos, photos, [false; 3]),
            (Profile::MirroredPhotos, photos, [true, false, false]),
            (Profile::Appearance, appearance, [false; 3]),
        ] {
            let transforms = Transforms::new(profile, Changes::Full, &[], 1.0, &[]).unwrap();
            let bounds = transforms.bounds(profile);
            let found = [
                bounds.rotate,
                bounds.scale,
                bounds.shift,
                bounds.warp,
                bounds.stroke,
                bounds.blur,
                bounds.tone,
                bounds.balance,
                bounds.residual,
                bounds.edge_residual,
            ];
            assert_eq!(found, amounts, "{profile:?}");
            let found = [bounds.mirror, bounds.plain_surround, bounds.cubic];
            assert_eq!(found, switches, "{profile:?}");
        }
    }

    #[test]
    fn slips_are_named() {
        for (kinds, bounds, words) in [
            ("rotat", "", "did you mean `rotate`?"),
            ("blur no-blur", "", "both allowed and forbidden"),
            ("", "tone=0.2", "write 20% or 0.2%"),
            ("", "rotate=90", "from 0 to 30°"),
            ("", "rotate", "like rotate=5"),
        ] {
            let message = of_photos(kinds, 1.0, bounds).unwrap_err();
            assert!(message.contains(words), "{message}");
        }
    }
}
