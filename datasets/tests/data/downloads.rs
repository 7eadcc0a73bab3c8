//! Lists and archives as competitions, labelling tools and benchmarks lay them out.

use std::io::Cursor;

use image::{DynamicImage, ImageFormat, RgbImage};
use mutaug_datasets::{Format, Label};

use crate::support::{TestDir, classes, contents, grey, small};

fn encoded(seed: usize, format: ImageFormat) -> Vec<u8> {
    let image = DynamicImage::from(RgbImage::from_raw(5, 4, small(seed).pixels).unwrap());
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn archive(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        builder.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    builder.into_inner().unwrap()
}

#[test]
fn ids_lead_to_images_of_any_kind_in_the_usual_folders() {
    let places = [
        ("train/f0.tif", ImageFormat::Tiff),
        ("train_images/f0.PNG", ImageFormat::Png),
        ("images/f0.bmp", ImageFormat::Bmp),
    ];
    for (path, format) in places {
        let dir = TestDir::new();
        dir.put(path, encoded(0, format));
        dir.put("train.csv", "id_code,diagnosis\nf0,2");
        let set = dir.open("train.csv");
        assert_eq!(contents(&set), [(small(0), Label::Class(2))], "{path}");
        dir.enlarge(&set, &[(small(7), Label::Class(0))]);
    }
}

#[test]
fn any_other_folder_of_images_can_be_named() {
    let mut dir = TestDir::with_images(&["far/away/a.png", "lists/a.png"]);
    dir.put("lists/more/t.csv", "id,label\nb,1");
    dir.refuses("lists/more/t.csv", &["no such file", "--images DIR"]);

    dir.put("lists/t.csv", "id,label\na,1");
    dir.options.images = Some(dir.path("far/away"));
    assert_eq!(dir.open("lists/t.csv").image(0).unwrap(), small(0));
    dir.refuses("far", &["--images is for a list"]);
}

#[test]
fn ppm_and_pgm_files_are_read() {
    let dir = TestDir::new();
    dir.put(
        "t/a/0.ppm",
        [b"P6\n5 4\n255\n", &small(0).pixels[..]].concat(),
    );
    dir.put("t/b/0.pgm", "P2\n# plain\n2 1\n255\n7 200\n");
    dir.put("t/b/notes.txt", "P1-P3 are blurred");
    let expected = [
        (small(0), Label::Class(0)),
        (grey(1, 2, vec![7, 200]), Label::Class(1)),
    ];
    assert_eq!(contents(&dir.open("t")), expected);
}

#[test]
fn the_label_is_the_column_that_holds_a_one() {
    let mut dir = TestDir::with_images(&["t/a.png", "t/b.png"]);
    let lists = [
        "filename, cat, ant, bee, Unlabeled\na.png, 0, 1, 0, 0\nb.png, 1, 0, 0, 0",
        "image,label_cat,label_ant,label_bee\na.png,False,True,False\nb.png,True,False,False",
        "image,cat,ant,bee,age\na.png,0.0,1.0,0.0,31\nb.png,1.0,0.0,0.0,7",
    ];
    for list in lists {
        dir.put("t/_classes.csv", list);
        let set = dir.open("t");
        assert_eq!(set.class_names(), ["cat", "ant", "bee"], "{list}");
        assert_eq!(classes(&set), [1, 0]);
        dir.enlarge(&set, &[(small(7), Label::Class(2))]);
    }
    dir.name_classes("ant\nbee\ncat");
    assert_eq!(classes(&dir.open("t")), [0, 2]);

    dir.put(
        "t/_classes.csv",
        "file,ant,bee\na.png,1,0\nb.png,1,1\na.png,0,1",
    );
    dir.refuses("t", &["line 3", "marks 2 classes"]);
}

#[test]
fn a_list_of_ids_with_many_classes_is_no_table_of_pixels() {
    let dir = TestDir::with_images(&["x1.png", "x2.png"]);
    let rows = "image,a,b,c,d,e,f,g,h,i\nx1,0,0,0,0,0,0,0,0,1\nx2,0,1,0,0,0,0,0,0,0";
    dir.put("truth.csv", rows);
    assert_eq!(classes(&dir.open("truth.csv")), [8, 1]);
}

#[test]
fn a_folder_of_images_is_read_through_the_list_beside_it() {
    let dir = TestDir::with_images(&["val/images/v0.png", "val/images/v1.png"]);
    dir.put(
        "val/val_annotations.txt",
        "v0.png\tn02\t0\t0\t3\t4\nv1.png\tn01\t0\t1\t3\t4\n",
    );
    let set = dir.open("val");
    assert_eq!(classes(&set), [1, 0]);
    dir.enlarge(&set, &[(small(7), Label::Class(0))]);
}

#[test]
fn all_pixels_may_be_in_one_cell() {
    let dir = TestDir::new();
    let image = grey(3, 3, (0..9).map(|at| 30 * at).collect());
    let values = Vec::from_iter(image.pixels.iter().map(u8::to_string));
    let cells = [values.join(" "), format!("\"[{}]\"", values.join(", "))];
    for cell in cells {
        dir.put("t.csv", format!("emotion,pixels\n4,{cell}\n"));
        let set = dir.open("t.csv");
        assert_eq!(contents(&set), [(image.clone(), Label::Class(4))]);
        dir.enlarge(&set, &[(image.clone(), Label::Class(1))]);
        assert!(
            dir.text("run/tests.csv")
                .ends_with(&format!("\n1,{cell}\n"))
        );
    }
}

#[test]
fn webdataset_samples_keep_their_other_files() {
    let dir = TestDir::new();
    let png = |seed| small(seed).to_png();
    let with_classes = [
        ("s/0.cls", b"2\n".to_vec()),
        ("s/0.png", png(0)),
        ("s/0.note", b"kept".to_vec()),
    ];
    let with_json = [
        ("0.jpg", png(0)),
        ("0.json", br#"{"note": "kept", "label": 2}"#.to_vec()),
    ];
    for members in [&with_classes[..], &with_json] {
        dir.put("0.tar", archive(members));
        let set = dir.open("0.tar");
        assert_eq!(set.format(), Format::WebDataset);
        assert_eq!(contents(&set), [(small(0), Label::Class(2))]);
        let once = dir.enlarge(&set, &[(small(7), Label::Class(1))]);
        let written = std::fs::read(dir.path("run/tests.tar")).unwrap();
        assert!(written.windows(4).any(|bytes| bytes == b"kept"));

        let again =
            once.write_enlarged(&[(small(8), Label::Class(0))], &dir.path("again"), "tests");
        assert_eq!(classes(&dir.open(again.unwrap())), [2, 1, 0]);
    }
}

#[test]
fn files_that_are_not_read_are_named_for_what_they_are() {
    let dir = TestDir::new();
    let whole = archive(&[("cats/0.png", small(0).to_png())]);
    dir.put("folders.tar", &whole);
    dir.refuses("folders.tar", &["tar archive", "unpack it"]);
    dir.put("short.tar", &whole[..530]);
    dir.refuses("short.tar", &["cut short"]);
    dir.put("t.h5", b"\x89HDF\r\n\x1a\n");
    dir.refuses("t.h5", &["HDF5", "np.savez"]);
}
