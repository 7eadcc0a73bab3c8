use std::fs;

use mutaug_datasets::{Dataset, Format, Label};
use parquet::data_type::{ByteArray, ByteArrayType, Int32Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::support::{
    TestDir, assert_says, floats, name_for, npy, npz, saved, small, twelve_classes,
};

#[test]
fn missing_empty_and_unknown_files_are_named() {
    let dir = TestDir::new();
    dir.refuses("", &["empty"]);
    dir.refuses("absent.npz", &["absent.npz", "no such file"]);
    for (name, bytes, cause) in [
        ("empty.npz", &b""[..], "is empty"),
        ("set.h5", b"\x89HDF\r\n", "HDF5"),
        ("test_batch", b"\x80\x02}q", "pickle"),
        (
            "lfs.npz",
            b"version https://git-lfs.github.com/spec/v1",
            "git lfs pull",
        ),
        ("one.png", &small(0).to_png(), "single image"),
    ] {
        dir.put(name, bytes);
        dir.refuses(name, &[name, cause]);
    }
}

#[test]
fn every_truncated_binary_file_is_refused() {
    for format in [
        Format::Npz,
        Format::Npy,
        Format::Idx,
        Format::Parquet,
        Format::Cifar,
    ] {
        let (dir, _) = saved(&twelve_classes().subset(&[0]), format);
        let whole = fs::read(dir.path(name_for(format))).unwrap();
        // A prime step cuts at every alignment.
        for length in (0..whole.len()).step_by(97).chain([whole.len() - 1]) {
            dir.put(name_for(format), &whole[..length]);
            dir.refuses(name_for(format), &[name_for(format)]);
        }
    }
}

#[test]
fn a_changed_byte_in_a_checksummed_file_is_refused_or_harmless() {
    let set = Dataset::from_images(vec![small(0)], vec![Label::Class(1)]).unwrap();
    for format in [Format::Npz, Format::Idx] {
        let (dir, _) = saved(&set, format);
        let whole = fs::read(dir.path(name_for(format))).unwrap();
        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 0x10;
            if let Ok(read) = Dataset::open(&dir.put(name_for(format), damaged), &dir.options) {
                assert_eq!(
                    read.digest().unwrap(),
                    set.digest().unwrap(),
                    "{format}, byte {at}"
                );
            }
        }
    }
}

#[test]
fn a_changed_byte_in_parquet_is_an_error_that_names_the_file_or_goes_unnoticed() {
    let set = Dataset::from_images(vec![small(0)], vec![Label::Class(1)]).unwrap();
    let (dir, _) = saved(&set, Format::Parquet);
    let whole = fs::read(dir.path("set.parquet")).unwrap();
    let mut refused = 0;
    for (at, flip) in (0..whole.len()).flat_map(|at| [(at, 0x01), (at, 0xF0)]) {
        let mut damaged = whole.clone();
        damaged[at] ^= flip;
        if let Err(error) = Dataset::open(&dir.put("set.parquet", damaged), &dir.options) {
            assert_says(&error.to_string(), &["set.parquet"]);
            refused += 1;
        }
    }
    assert!(refused >= 8, "the closing PAR1 alone gives 8: {refused}");
}

#[test]
fn headers_that_promise_too_much_are_refused_before_allocating() {
    let dir = TestDir::new();
    for (bytes, cause) in [
        (
            npy("<f8", &[1 << 40, 1 << 40, 3], []),
            "over the limit of 16 GiB",
        ),
        (
            npy("|u1", &[0, usize::MAX, usize::MAX], []),
            "over the limit of 16 GiB",
        ),
        (npy("|u1", &[15_000, 1000, 1000], []), "cut short"),
        (
            b"\x93NUMPY\x02\x00\xFF\xFF\xFF\xFF".to_vec(),
            "header of 4294967295 bytes",
        ),
        (
            [&[0, 0, 8, 3], &[0xFF; 12][..]].concat(),
            "over the limit of 16 GiB",
        ),
        (
            npz(&[("x", npy("|u1", &[1 << 40, 28, 28], []))]),
            "over the limit of 16 GiB",
        ),
        (
            npz(&[
                ("x", npy("|u1", &[1, 1, 1], [0])),
                ("y", floats(&[1], [1e9])),
            ]),
            "limit of 1000000 classes",
        ),
    ] {
        dir.put("set", bytes);
        dir.refuses("set", &[cause]);
    }
}

#[test]
fn an_image_with_too_many_pixels_is_refused_before_decoding() {
    let mut png = small(0).to_png();
    // The header's width and height, and then its checksum.
    png[16..24].copy_from_slice(&[20_000_u32.to_be_bytes(); 2].concat());
    let mut checksum = flate2::Crc::new();
    checksum.update(&png[12..29]);
    png[29..33].copy_from_slice(&checksum.sum().to_be_bytes());
    let dir = TestDir::new();
    dir.put("set/0/huge.png", png);
    dir.refuses("set", &["huge.png", "20000 x 20000", "over the limit"]);
}

#[test]
fn archive_members_cannot_point_outside() {
    let dir = TestDir::new();
    for key in ["../x", "/x", "..\\x"] {
        dir.put(
            "set.npz",
            npz(&[
                (key, npy("|u1", &[1, 1, 1], [0])),
                ("y", npy("|u1", &[1], [0])),
            ]),
        );
        dir.refuses("set.npz", &["points outside"]);
    }
}

#[test]
fn a_folder_of_parquet_shards_must_be_one_whole_split() {
    let dir = TestDir::new();
    let set = twelve_classes();
    set.subset(&[0, 1])
        .save(&dir.path("set/test-00000-of-00002.parquet"), None)
        .unwrap();
    dir.refuses("set", &["should hold 2 shards"]);
    set.subset(&[2])
        .save(&dir.path("set/test-00001-of-00002.parquet"), None)
        .unwrap();
    assert_eq!(
        dir.enlarge(&dir.open("set"), &[]).digest().unwrap(),
        set.subset(&[0, 1, 2]).digest().unwrap()
    );
    set.save(&dir.path("set/train-00000-of-00001.parquet"), None)
        .unwrap();
    dir.refuses("set", &["splits test, train", "--split"]);
}

#[test]
fn a_set_with_too_many_images_is_refused_from_its_metadata() {
    const TOO_MANY: usize = 20_000_001;
    let dir = TestDir::new();
    // The data is left out, so only the headers can give the number.
    dir.put("set", npy("|u1", &[TOO_MANY, 1, 1], []));
    dir.refuses("set", &["20000001 images are over the limit"]);
    dir.put("set.csv", "a,0\n".repeat(TOO_MANY + 1));
    dir.refuses("set.csv", &["20000001 images are over the limit"]);

    // Each row group is within the limit, and the first is damaged, which reading it would show.
    let schema =
        parse_message_type("message set { optional binary image; optional int32 label; }").unwrap();
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let nulls = vec![0; TOO_MANY / 3];
    for _ in 0..3 {
        let mut group = file.next_row_group().unwrap();
        let mut images = group.next_column().unwrap().unwrap();
        images
            .typed::<ByteArrayType>()
            .write_batch(&[], Some(&nulls), None)
            .unwrap();
        images.close().unwrap();
        let mut labels = group.next_column().unwrap().unwrap();
        labels
            .typed::<Int32Type>()
            .write_batch(&[], Some(&nulls), None)
            .unwrap();
        labels.close().unwrap();
        group.close().unwrap();
    }
    let mut bytes = file.into_inner().unwrap();
    bytes[4..40].fill(0xFF);
    dir.put("set.parquet", bytes);
    dir.refuses("set.parquet", &["20000001 images are over the limit"]);
}

#[test]
fn a_parquet_file_may_repeat_an_image_but_not_fill_the_disk_with_it() {
    let image = ByteArray::from([small(0).to_png(), vec![0; 1 << 20]].concat());
    let dir = TestDir::new();
    let put = |rows: usize| {
        let schema = "message set { required binary image; required int32 label; }";
        let schema = parse_message_type(schema).unwrap();
        let properties = WriterProperties::builder().set_dictionary_page_size_limit(1 << 30);
        let mut file =
            SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into())
                .unwrap();
        let mut group = file.next_row_group().unwrap();
        let mut images = group.next_column().unwrap().unwrap();
        let writer = images.typed::<ByteArrayType>();
        writer
            .write_batch(&vec![image.clone(); rows], None, None)
            .unwrap();
        images.close().unwrap();
        let mut labels = group.next_column().unwrap().unwrap();
        let writer = labels.typed::<Int32Type>();
        writer.write_batch(&vec![0; rows], None, None).unwrap();
        labels.close().unwrap();
        group.close().unwrap();
        dir.put("set.parquet", file.into_inner().unwrap());
    };
    put(30);
    assert_eq!(dir.open("set.parquet").len(), 30);
    put(300);
    dir.refuses(
        "set.parquet",
        &["set.parquet", "repeat", "use_dictionary=False"],
    );
}

#[test]
fn a_tar_member_may_have_a_long_name_but_no_endless_header() {
    let dir = TestDir::new();
    let put = |length: usize| {
        let mut archive = tar::Builder::new(Vec::new());
        for (field, bytes) in [("png", small(0).to_png()), ("cls", b"1".to_vec())] {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            let name = format!("{}.{field}", "a".repeat(length));
            archive.append_data(&mut header, name, &bytes[..]).unwrap();
        }
        dir.put("set.tar", archive.into_inner().unwrap());
    };
    put(5000);
    assert_eq!(dir.open("set.tar").labels(), [Label::Class(1)]);
    put(2 << 20);
    dir.refuses("set.tar", &["set.tar", "header is over the limit of 1 MiB"]);
}

#[test]
fn a_deeply_nested_classes_file_is_refused() {
    let mut dir = TestDir::with_images(&["t/a/a.png"]);
    let text = "{\"a\":".repeat(200_000) + "1" + &"}".repeat(200_000);
    for name in ["deep.json", "deep.yaml", "deep.txt"] {
        dir.options.classes = Some(dir.put(name, &text));
        dir.refuses("t", &[name, "nested over the limit"]);
    }
}
