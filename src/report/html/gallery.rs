//! Every new image beside its seed and their difference, with a box to reject it.

use std::fmt::{self, Formatter};

use base64::Engine as _;
use image::ExtendedColorType;
use image::codecs::jpeg::JpegEncoder;
use mutaug_datasets::{Filter, Image, Resampler};

use crate::report::markup::{Text, count, percent};
use crate::report::{ImageReport, Report, SearchReport};

/// Larger images are shown as JPEG thumbnails, which keeps a page with a thousand of them small.
const LARGEST_EXACT: usize = 64;
const THUMBNAIL: usize = 160;
const KILLS_NAMED: usize = 40;

pub fn write(f: &mut Formatter, report: &Report, pairs: &[[&Image; 2]]) -> fmt::Result {
    let Some(search) = report.search.as_ref().filter(|_| !pairs.is_empty()) else {
        return Ok(());
    };
    let by_class = report
        .images
        .iter()
        .find_map(|image| image.figures.class_ratio)
        .map_or(String::new(), |_| {
            format!(
                " It allows a class ratio of {:.2}; below 1, an image is nearest to its own class.",
                search.class_ratio_limit
            )
        });
    write!(
        f,
        r#"<h2>New images, the most doubtful first</h2><p class="quiet">Each shows its seed, the new image and their
difference (orange is brighter, blue darker). The model agreeing with a label does not prove it, so reject any image that you would
not label that way. The gate allows a distance from real images of {:.2}.{}</p><section><div class="review"><button id="save" disabled>Save the list</button> <span id="ticked">0</span> ticked.
Then run <code>mutaug review RUN --reject rejected.txt</code></div><div class="gallery">"#,
        search.distance_limit, by_class
    )?;
    let mut cards: Vec<(&ImageReport, &[&Image; 2])> = report.images.iter().zip(pairs).collect();
    cards.sort_by(|a, b| doubt(search, b.0).total_cmp(&doubt(search, a.0)));
    cards
        .into_iter()
        .try_for_each(|(image, &[seed, new])| card(f, report, image, seed, new))?;
    write!(f, "</div></section>")
}

/// How near an image comes to the gate's limits, plus the share of healthy judges that fail it.
fn doubt(search: &SearchReport, image: &ImageReport) -> f32 {
    let by_class = image
        .figures
        .class_ratio
        .map(|ratio| ratio / search.class_ratio_limit);
    by_class.unwrap_or(image.figures.distance / search.distance_limit) + 1.0
        - image.healthy_pass_rate.unwrap_or(1.0) as f32
}

fn card(
    f: &mut Formatter,
    report: &Report,
    image: &ImageReport,
    seed: &Image,
    new: &Image,
) -> fmt::Result {
    let class = report
        .classes
        .iter()
        .find(|class| class.index as f64 == image.label);
    let label = class.map_or_else(|| image.label.to_string(), |class| class.name.clone());
    write!(
        f,
        r#"<article><label><b>{}</b><span>reject <input type="checkbox" value="{}"></span></label><div>"#,
        Text(&label),
        Text(&image.file)
    )?;
    for (name, picture) in [
        ("seed", seed),
        ("new image", new),
        ("difference", &difference(seed, new)),
    ] {
        write!(
            f,
            r#"<img loading="lazy" alt="{name}" title="{name}" src="{}">"#,
            data_url(picture)?
        )?;
    }
    write!(
        f,
        "</div><p>margin {:.2}, distance {:.2}",
        image.margin, image.figures.distance
    )?;
    image
        .figures
        .class_ratio
        .iter()
        .try_for_each(|ratio| write!(f, ", class ratio {ratio:.2}"))?;
    image
        .healthy_pass_rate
        .iter()
        .try_for_each(|&rate| write!(f, ", healthy pass {}", percent(Some(rate))))?;
    let kills: Vec<&str> = image
        .kills
        .iter()
        .take(KILLS_NAMED)
        .filter_map(|&at| Some(report.mutants.get(at)?.id.as_str()))
        .collect();
    write!(
        f,
        r#"</p><p class="quiet">{}</p><details><summary>Exposes {}</summary><p>{}{}</p><p>{}, from image {}</p></details></article>"#,
        Text(&image.recipe),
        count(image.kills.len(), "former survivor"),
        Text(&kills.join(", ")),
        if image.kills.len() > KILLS_NAMED {
            ", …"
        } else {
            ""
        },
        Text(&image.file),
        image.seed
    )
}

fn difference(seed: &Image, new: &Image) -> Image {
    const GAIN: f32 = 2.0 / 255.0;
    let colour = |(before, after): (&[u8], &[u8])| {
        let mean = |pixel: &[u8]| {
            pixel.iter().map(|&value| f32::from(value)).sum::<f32>() / pixel.len() as f32
        };
        let change = (GAIN * (mean(after) - mean(before))).clamp(-1.0, 1.0);
        let ink = if change > 0.0 {
            [213.0, 94.0, 0.0]
        } else {
            [0.0, 114.0, 178.0]
        };
        ink.map(|ink: f32| (255.0 + change.abs() * (ink - 255.0)) as u8)
    };
    let pixels = seed
        .pixels
        .chunks_exact(seed.channels)
        .zip(new.pixels.chunks_exact(new.channels))
        .flat_map(colour);
    Image {
        pixels: pixels.collect(),
        channels: 3,
        ..*new
    }
}

fn data_url(image: &Image) -> Result<String, fmt::Error> {
    let (size, longest) = ([image.height, image.width], image.height.max(image.width));
    let (kind, bytes) = if longest <= LARGEST_EXACT {
        ("png", image.to_png())
    } else {
        let thumbnail = size.map(|side| (side * THUMBNAIL.min(longest) / longest).max(1));
        let small = Resampler::new(size, thumbnail, Filter::Bilinear)
            .apply(image)
            .with_channels(3);
        let mut bytes = Vec::new();
        JpegEncoder::new_with_quality(&mut bytes, 80)
            .encode(
                &small.pixels,
                small.width as u32,
                small.height as u32,
                ExtendedColorType::Rgb8,
            )
            .map_err(|_| fmt::Error)?;
        ("jpeg", bytes)
    };
    Ok(format!(
        "data:image/{kind};base64,{}",
        base64::engine::general_purpose::STANDARD.encode(bytes)
    ))
}
