//! Rejecting images, undoing that, and replacing them.

use crate::support::{Desk, SMALL, assert_same_verdicts};

#[test]
fn a_review_rewrites_the_run_and_can_be_undone_step_by_step() {
    let desk = Desk::new();
    let first = desk.report(&format!("augment {SMALL} --out run"));
    let (results, count) = (desk.results("run"), first.images.len());
    desk.write("one.txt", &first.images[1].file);
    let second = desk.report("review run --reject one.txt");
    assert_eq!((second.images.len(), desk.set("run/tests.npz").len()), (count - 1, 300 + count - 1));
    assert!(!desk.path("run/generated").join(&first.images[1].file).exists());
    assert!(!desk.text("run/report.html").contains(&first.images[1].file));

    desk.write("all.txt", Vec::from_iter(first.images.iter().map(|image| &*image.file)).join("\r\n"));
    let scores = desk.report("review run --reject all.txt").scores.post_training.unwrap();
    assert_eq!((scores.after, scores.held_out_after), (scores.before, scores.held_out_before));

    assert_same_verdicts(&desk.report("review run --undo"), &second);
    assert_same_verdicts(&desk.report("review run --undo"), &first);
    desk.refuses("review run --undo", 2, &["no review to undo"]);
    desk.write("typo.txt", format!("{}\nseed1-00000000.png", first.images[0].file));
    desk.refuses("review run --reject typo.txt", 2, &["typo.txt", "seed1-00000000.png"]);
    assert!(desk.results("run") == results);
}

#[test]
fn a_later_augment_replaces_rejected_images_from_other_seeds() {
    let desk = Desk::new();
    let line = format!("augment {SMALL} --out run");
    let first = desk.report(&line);
    let (kept, rejected) = first.images.split_last().unwrap();
    desk.write("list.txt", Vec::from_iter(rejected.iter().map(|image| &*image.file)).join("\n"));
    let reviewed = desk.report("review run --reject list.txt");
    let again = desk.report(&line);
    assert!(again.images[0].file == kept.file && again.images.len() > 1);
    assert!(again.images[1..].iter().all(|new| rejected.iter().all(|old| old.seed != new.seed)));
    assert!(again.scores.post_training.unwrap().after > reviewed.scores.post_training.unwrap().after);
}
