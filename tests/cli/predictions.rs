//! Predictions as tools write them, and the programs that write them.

use serde_json::json;

use crate::models::Net;
use crate::support::{TestDir, part_of};
use crate::verify::{outputs, passes, softmax_of, top_class, verdict_on, verify};

const RELEASE: &str = "--family release --operators rounding --placebos 0 --accuracy 99%";
const NAMES: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];

/// A run on image files, with each file's path in the set and the model's probabilities on it.
fn run_on_files(names: [&str; 10]) -> (TestDir, Vec<(String, Vec<f32>)>) {
    let dir = TestDir::new();
    dir.save_named_digits("digits");
    for (old, new) in NAMES.iter().zip(names) {
        let folder = dir.path("named");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::rename(dir.path("digits").join(old), folder.join(new)).unwrap();
    }
    dir.write("classes.txt", names.join("\n"));
    dir.report(&format!(
        "augment --model lenet5.onnx --tests named --classes classes.txt {RELEASE} --out run"
    ));
    let set = dir.set("run/tests");
    let rows = outputs(&dir, "lenet5.onnx", "run/tests");
    let files = (0..set.len()).map(|test| set.origin(test));
    let rows = files.zip(rows.iter().map(|row| softmax_of(row))).collect();
    (dir, rows)
}

fn joined(values: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(values.into_iter().map(|value| value.to_string())).join(",")
}

fn numbered(prefix: &str, numbers: std::ops::Range<usize>) -> String {
    joined(numbers.map(|number| format!("{prefix}{number}")))
}

fn best_first(row: &[f32]) -> Vec<usize> {
    let mut classes = Vec::from_iter(0..row.len());
    classes.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
    classes
}

type Line<'a> = &'a dyn Fn(&str, &[f32]) -> String;

fn write(dir: &TestDir, rows: &[(String, Vec<f32>)], header: &str, line: Line) {
    let lines = rows.iter().map(|(file, row)| line(file, row) + "\n");
    dir.write("answers", format!("{header}\n{}", String::from_iter(lines)));
}

#[test]
fn every_usual_form_gives_the_same_broken_tests() {
    let (dir, mut rows) = run_on_files(NAMES);
    // Reading any form wrongly would break other tests than this one.
    rows[3].1.rotate_left(1);
    let name = |row: &[f32]| NAMES[top_class(row)];
    let ranked = |row: &[f32], count: usize| {
        let classes = &best_first(row)[..count];
        format!(
            "{},{}",
            joined(classes),
            joined(classes.iter().map(|&class| row[class]))
        )
    };
    let forms: [(String, Line); 10] = [
        (format!("file,{}", joined(NAMES)), &|file, row| {
            format!("{file},{}", joined(row))
        }),
        (
            "Results of build 7\n\nfile,prediction".into(),
            &|file, row| format!("{file},{}", name(row)),
        ),
        ("image_id,pred".into(), &|file, row| {
            format!("{},{}", file.trim_end_matches(".png"), name(row))
        }),
        (
            format!(
                "filename,{},{}",
                numbered("index_", 0..10),
                numbered("prob_", 0..10)
            ),
            &|file, row| format!("{file},{}", ranked(row, 10)),
        ),
        (
            format!(
                "file,{},{}",
                numbered("class_", 1..4),
                numbered("score_", 1..4)
            ),
            &|file, row| format!("{file},{}", ranked(row, 3)),
        ),
        ("filename,index,prob".into(), &|file, row| {
            format!("{file},{}", ranked(row, 1))
        }),
        ("file,top1_label,top2_label".into(), &|file, row| {
            format!("{file},{},{}", name(row), NAMES[best_first(row)[1]])
        }),
        (String::new(), &|file, row| {
            json!({"file": file, "prediction": name(row)}).to_string()
        }),
        (String::new(), &|file, row| {
            json!({"path": file, "scores": row}).to_string()
        }),
        (String::new(), &|file, row| {
            let best = best_first(row).into_iter().take(3);
            let best = Vec::from_iter(
                best.map(|class| json!({"label": NAMES[class], "score": row[class]})),
            );
            json!({"file": file, "predictions": best}).to_string()
        }),
    ];
    let is_read = |form: &str| {
        let verdict = verify(&dir, "run --predictions answers");
        assert_eq!(verdict["failures"].as_array().unwrap().len(), 1, "{form}");
        assert_eq!(verdict["failures"][0]["test"], 3, "{form}");
    };
    for (header, line) in forms {
        write(&dir, &rows, &header, line);
        is_read(&dir.text("answers")[..200]);
    }
    let by_file =
        serde_json::Map::from_iter(rows.iter().map(|(file, row)| (file.clone(), json!(row))));
    let in_order = Vec::from_iter(rows.iter().map(|(_, row)| row));
    for whole in [
        json!(by_file),
        json!(in_order),
        json!({"predictions": in_order}),
    ] {
        dir.write("answers", format!("{whole:#}"));
        is_read(&whole.to_string()[..200]);
    }
}

#[test]
fn what_can_be_read_in_two_ways_is_refused() {
    let (dir, mut rows) = run_on_files(["1", "0", "2", "3", "4", "5", "6", "7", "8", "9"]);
    let refuses = |words: &[&str]| dir.refuses("verify run --predictions answers", 2, words);
    let scores: Line = &|file, row| format!("{file},{}", joined(row));
    write(
        &dir,
        &rows,
        &format!("file,{}", numbered("score_", 0..10)),
        scores,
    );
    refuses(&["answers", "name or its index", "output_0"]);
    let outputs = numbered("output_", 0..10);
    for header in [
        &outputs,
        &format!("class_1,class_0,{}", numbered("class_", 2..10)),
    ] {
        write(&dir, &rows, &format!("file,{header}"), scores);
        assert!(passes(&dir, "run --predictions answers"), "{header}");
    }

    let sorted: Line = &|file, row| {
        format!(
            "{file},{}",
            joined(best_first(row).iter().map(|&class| row[class]))
        )
    };
    write(&dir, &rows, &format!("file,{outputs}"), sorted);
    refuses(&["sorted by rank"]);
    for column in ["predicted_label", "label"] {
        write(
            &dir,
            &rows,
            &format!("file,{outputs},{column}"),
            &|file, row| scores(file, row) + ",7",
        );
        refuses(&[column, "another class has the highest score"]);
    }
    dir.write("answers", "{\"file\": ");
    refuses(&["no valid JSON"]);

    rows.sort_by(|(a, _), (b, _)| a.cmp(b));
    write(&dir, &rows, "", &|_, row| json!(row).to_string());
    refuses(&["sorted file names", "column `file`"]);
}

#[test]
fn a_device_can_answer_for_the_files_that_an_array_is_converted_to() {
    let dir = TestDir::new();
    dir.report(&format!(
        "augment --model lenet5.onnx --tests weak.npz {RELEASE} --out run"
    ));
    dir.ok("dataset convert run/tests.npz device");
    let files = dir.set("device");
    let rows = outputs(&dir, "lenet5.onnx", "device")
        .into_iter()
        .enumerate();
    let mut rows = Vec::from_iter(rows.map(|(test, row)| (files.origin(test), row)));
    rows.sort_by(|(a, _), (b, _)| a.cmp(b));
    write(&dir, &rows, "file,prediction", &|file, row| {
        format!("/sdcard/{file},{}", top_class(row))
    });
    assert!(passes(&dir, "run --predictions answers"));
}

#[test]
fn a_rising_function_of_the_scores_changes_nothing() {
    let dir = TestDir::new();
    dir.save("some.npz", &part_of(&dir.set("digits.npz"), 0..200));
    dir.report(&format!(
        "augment --model lenet5.onnx --tests some.npz {RELEASE} --out run"
    ));
    let logits = outputs(&dir, "lenet5.onnx", "run/tests.npz");
    let of_probabilities: [fn(f32) -> f32; 6] = [
        |p| p,
        |p| 100.0 * p,
        |p| (256.0 * p).round().min(255.0),
        |p| (256.0 * p).round().min(255.0) - 128.0,
        |p| (p + 1e-7).ln(),
        f32::exp,
    ];
    let of_logits: [fn(f32) -> f32; 3] =
        [|z| (z / 10.0).tanh(), |z| z.powi(3), |z| (z / 4.0).exp()];
    let probabilities = Vec::from_iter(logits.iter().map(|row| softmax_of(row)));
    let forms = of_probabilities
        .map(|f| (&probabilities, f))
        .into_iter()
        .chain(of_logits.map(|f| (&logits, f)));
    for (nth, (rows, function)) in forms.enumerate() {
        let mut rows = Vec::from_iter(
            rows.iter()
                .map(|row| Vec::from_iter(row.iter().map(|&score| function(score)))),
        );
        let verdict = verdict_on(&dir, "run", &rows);
        assert_eq!(verdict["verdict"], "pass", "form {nth}: {verdict}");
        rows.iter_mut().for_each(|row| row.swap(3, 5));
        assert_eq!(
            verdict_on(&dir, "run", &rows)["verdict"],
            "fail",
            "form {nth}"
        );
    }
    dir.write(
        "twice.onnx",
        Net::lenet()
            .then("Softmax", &[])
            .then("Softmax", &[])
            .bytes(),
    );
    assert!(passes(
        &dir,
        "--baseline lenet5.onnx --tests some.npz --model twice.onnx"
    ));
}

#[test]
fn one_output_may_be_a_probability_a_percentage_or_a_byte() {
    let dir = TestDir::new();
    crate::verdicts::save_rare_eights(&dir, 400);
    dir.report(&format!(
        "augment --model eight.onnx --tests eights.npz {RELEASE} --out run"
    ));
    let logits = outputs(&dir, "eight.onnx", "run/tests.npz");
    let forms: [fn(f32) -> f32; 4] = [
        |p| p,
        |p| 100.0 * p,
        |p| (255.0 * p).round(),
        |p| (255.0 * p).round() - 128.0,
    ];
    for (nth, form) in forms.into_iter().enumerate() {
        for (bias, expected) in [(0.0, "pass"), (-8.0, "fail")] {
            let rows = logits
                .iter()
                .map(|row| vec![form(1.0 / (1.0 + (-row[0] - bias).exp()))]);
            let verdict = verdict_on(&dir, "run", &Vec::from_iter(rows));
            assert_eq!(verdict["verdict"], expected, "form {nth}: {verdict}");
        }
    }
}

#[cfg(unix)]
#[test]
fn a_predict_command_is_shown_ended_with_its_children_and_kept_out_of_pages() {
    let dir = TestDir::new();
    let verify = "verify --baseline lenet5.onnx --tests weak.npz --predict-command";
    dir.write(
        "hang.sh",
        "echo loading\nsleep 60 &\necho $! > child\nwait\n",
    );
    let output = dir.run(&format!("{verify} 'sh hang.sh' --time-limit 1s"));
    let (progress, error) = output.stderr.split_once("mutaug: ").unwrap();
    assert!(
        progress.contains("loading") && error.contains("time limit of 1s"),
        "{output}"
    );
    let signal = format!("kill -0 {}", dir.text("child"));
    let is_alive = std::process::Command::new("sh")
        .args(["-c", &signal])
        .output()
        .unwrap();
    assert!(!is_alive.status.success());

    outputs(&dir, "lenet5.onnx", "weak.npz");
    dir.write("copy.sh", "cp outputs.npy \"$3\"\n");
    let pages = "--html v.html --markdown v.md --junit v.xml --json";
    let output = dir.ok(&format!("{verify} 'sh copy.sh --token=hunter2' {pages}"));
    for text in [
        output.stdout,
        dir.text("v.html"),
        dir.text("v.md"),
        dir.text("v.xml"),
    ] {
        assert!(
            text.contains("copy.sh") && !text.contains("hunter2"),
            "{text}"
        );
    }
}
