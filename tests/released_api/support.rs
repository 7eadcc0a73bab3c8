//! Checks on types, which the compiler makes, and a folder with small inputs.

use std::path::PathBuf;

use mutaug::{Device, Settings, Silent};
use mutaug_datasets::sample;

/// `implements!([A, B]: Clone + Debug)`. The types must have all the auto traits too.
macro_rules! implements {
    ([$($type:ty),+ $(,)?]: $($bounds:tt)*) => {{
        fn check<T>()
        where
            T: Send + Sync + Unpin + std::panic::UnwindSafe + std::panic::RefUnwindSafe + 'static,
            T: $($bounds)*,
        {
        }
        $(check::<$type>();)+
    }};
}

/// The struct has these public fields, of exactly these types, and they can be moved out of it.
macro_rules! has_fields {
    ($owner:ty { $($field:ident: $type:ty),+ $(,)? }) => {
        $(let _: fn($owner) -> $type = |value| value.$field;)+
    };
}

/// The enum has these variants, which `as` numbers from 0 in this order.
macro_rules! has_variants {
    ($owner:ident: $($variant:ident),+) => {
        for (position, variant) in [$($owner::$variant),+].into_iter().enumerate() {
            assert_eq!(variant as usize, position, "{variant:?}");
        }
    };
}

pub const TESTS: usize = 100;

const RECIPE: &str = "
version = 1
loss = 'cross_entropy'
optimiser = 'adam'
learning_rate = 0.02
batch_size = 50
epochs = 4
layers = [
    { kind = 'average_pool' },
    { kind = 'dense', units = 16, activation = 'relu' },
    { kind = 'dense', units = 10 },
]";

/// Holds recipe.toml, train.npz, model.onnx trained from those, digits.npz, and tests.npz with the
/// digits that the model is surest of.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("recipe.toml", RECIPE);
        let mnist = sample::mnist();
        for (name, range) in [("digits.npz", 0..300), ("train.npz", 300..900)] {
            let set = mnist.subset(&Vec::from_iter(range));
            set.save(&folder.path(name), None).unwrap();
        }
        mutaug::train(&folder.training("model.onnx"), &Silent).unwrap();
        let mut settings = folder.settings("tests.npz");
        settings.tests = Some(folder.path("digits.npz"));
        mutaug::weaken(&settings, TESTS, &Silent).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// For a very small run with post-training mutants.
    pub fn settings(&self, out: &str) -> Settings {
        let model = self.path("model.onnx");
        let mut settings = Settings::new(model, self.path("tests.npz"), self.path(out));
        settings.device = Some(Device::Cpu);
        settings.operators = vec!["NEB".into()];
        settings.max_mutants = Some(8);
        settings.placebos = Some(0);
        settings.max_new = Some(2);
        settings
    }

    pub fn training(&self, out: &str) -> Settings {
        let mut settings = Settings::default();
        settings.recipe = Some(self.path("recipe.toml"));
        settings.train = Some(self.path("train.npz"));
        settings.out = Some(self.path(out));
        settings.device = Some(Device::Cpu);
        settings
    }
}
