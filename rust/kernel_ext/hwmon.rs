// SPDX-License-Identifier: GPL-2.0

//! Temperature sensors.
//!
//! C header: [`include/linux/hwmon.h`](srctree/include/linux/hwmon.h)

use crate::{
    bindings::{
        self,
        cfi, //
    },
    compat::EOPNOTSUPP,
    device::{
        as_raw,
        drvdata,
        RegisteredDevice, //
    }, //
};
use core::{
    mem::offset_of,
    ptr::{
        self,
        NonNull, //
    },
};
use kernel::{
    error::{
        from_err_ptr,
        from_result, //
    },
    prelude::*,
};

/// The largest number of sensors that a device can have.
pub const MAX_SENSORS: usize = 16;

/// An attribute of one sensor. Temperatures are in thousandths of a degree Celsius.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TempAttribute {
    /// The temperature.
    Input,
    /// The sensor's name.
    Label,
    /// The lower threshold.
    Min,
    /// The upper threshold.
    Max,
    /// The temperature at which the device is at risk.
    Critical,
    /// Whether a threshold has been crossed.
    Alarm,
}

impl TempAttribute {
    const ALL: u32 = bindings::HWMON_T_INPUT
        | bindings::HWMON_T_LABEL
        | bindings::HWMON_T_MIN
        | bindings::HWMON_T_MAX
        | bindings::HWMON_T_CRIT
        | bindings::HWMON_T_ALARM;

    /// Decodes the arguments of a hwmon callback into an attribute and a sensor number.
    fn of_sensor(
        kind: cfi::hwmon_sensor_types,
        raw_attribute: u32,
        sensor: c_int,
    ) -> Result<(Self, u8)> {
        let attribute = match raw_attribute {
            _ if !matches!(kind, cfi::hwmon_sensor_types::Temp) => return Err(EOPNOTSUPP),
            bindings::hwmon_temp_attributes_hwmon_temp_input => Self::Input,
            bindings::hwmon_temp_attributes_hwmon_temp_label => Self::Label,
            bindings::hwmon_temp_attributes_hwmon_temp_min => Self::Min,
            bindings::hwmon_temp_attributes_hwmon_temp_max => Self::Max,
            bindings::hwmon_temp_attributes_hwmon_temp_crit => Self::Critical,
            bindings::hwmon_temp_attributes_hwmon_temp_alarm => Self::Alarm,
            _ => return Err(EOPNOTSUPP),
        };
        Ok((attribute, sensor.try_into()?))
    }
}

/// The permissions of an attribute's file.
#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Mode {
    /// The file does not exist.
    Absent = 0,
    /// Anyone can read the file.
    ReadOnly = 0o444,
    /// Anyone can read the file, and root can write it.
    ReadWrite = 0o644,
}

/// The temperature sensors of a device, numbered from 0.
pub trait Sensors: Send + Sync + 'static {
    /// Returns the permissions of an attribute. The hwmon core asks when the device is registered.
    fn mode(&self, sensor: u8, attribute: TempAttribute) -> Mode;

    /// Returns the text of [`TempAttribute::Label`].
    fn label(&self, sensor: u8) -> Result<&'static CStr>;

    /// Returns the value of any attribute other than the label.
    fn read(&self, sensor: u8, attribute: TempAttribute) -> Result<i32>;

    /// Sets the value of an attribute.
    fn write(&self, sensor: u8, attribute: TempAttribute, value: i64) -> Result;
}

/// The type of the `hwmon_ops` that differ only in their last argument.
type Call<Value> = unsafe extern "C" fn(
    *mut bindings::device,
    cfi::hwmon_sensor_types,
    u32,
    c_int,
    Value,
) -> c_int;

/// `struct hwmon_ops`, with the prototypes that [`cfi`] requires.
#[repr(C)]
struct Ops {
    visible: bindings::umode_t,
    is_visible: unsafe extern "C" fn(
        *const c_void,
        cfi::hwmon_sensor_types,
        u32,
        c_int,
    ) -> bindings::umode_t,
    read: Call<*mut c_long>,
    read_string: Call<*mut *const c_char>,
    write: Call<c_long>,
}

const _: () = {
    use bindings::hwmon_ops;

    assert!(offset_of!(Ops, is_visible) == offset_of!(hwmon_ops, is_visible));
    assert!(offset_of!(Ops, read) == offset_of!(hwmon_ops, read));
    assert!(offset_of!(Ops, read_string) == offset_of!(hwmon_ops, read_string));
    assert!(offset_of!(Ops, write) == offset_of!(hwmon_ops, write));
    assert!(size_of::<Ops>() == size_of::<hwmon_ops>());
};

/// Keeps sensors registered. Dropping it waits for calls that are running.
///
/// # Examples
///
/// ```
/// use kernel::sync::atomic::{Atomic, Relaxed};
/// use kernel_ext::{
///     device::RegisteredDevice,
///     hwmon::{Mode, Registration, Sensors, TempAttribute},
/// };
///
/// struct Thermostat(Atomic<i32>);
///
/// impl Sensors for Thermostat {
///     fn mode(&self, sensor: u8, attribute: TempAttribute) -> Mode {
///         match (sensor, attribute) {
///             (0, TempAttribute::Label) => Mode::ReadOnly,
///             (0, TempAttribute::Max) => Mode::ReadWrite,
///             _ => Mode::Absent,
///         }
///     }
///
///     fn label(&self, _sensor: u8) -> Result<&'static CStr> {
///         Ok(c"Room")
///     }
///
///     fn read(&self, _sensor: u8, _attribute: TempAttribute) -> Result<i32> {
///         Ok(self.0.load(Relaxed))
///     }
///
///     fn write(&self, _sensor: u8, _attribute: TempAttribute, value: i64) -> Result {
///         self.0.store(value.try_into()?, Relaxed);
///         Ok(())
///     }
/// }
///
/// let parent = RegisteredDevice::faux(c"example")?;
/// let add = |name| Registration::new(&parent, name, Thermostat(Atomic::new(21_000)));
/// assert_eq!(add(c"two words").err(), Some(EINVAL));
///
/// let hwmon = add(c"example")?;
/// examples::sh(c"cd /sys/devices/faux/example/hwmon/*
///     grep -x Room temp1_label; grep -x 21000 temp1_max; test ! -e temp1_min
///     echo 19000 >temp1_max")?;
/// assert_eq!(hwmon.data().0.load(Relaxed), 19_000);
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// `raw` is a hwmon device that this value registered below `_parent`, with `data` as its driver
/// data.
pub struct Registration<T> {
    raw: NonNull<bindings::device>,
    data: KBox<T>,
    _parent: RegisteredDevice,
}

// SAFETY: Any thread may unregister a hwmon device, and the bound makes the data `Send`.
unsafe impl<T: Send> Send for Registration<T> {}
// SAFETY: A shared reference gives only a `&T`.
unsafe impl<T: Sync> Sync for Registration<T> {}

impl<T: Sensors> Registration<T> {
    /// The attributes of each sensor, as a list that ends with a zero.
    const SENSORS: &'static [u32] = &{
        let mut sensors = [TempAttribute::ALL; MAX_SENSORS + 1];
        sensors[MAX_SENSORS] = 0;
        sensors
    };

    const CHANNELS: &'static [*const bindings::hwmon_channel_info] = &[
        &bindings::hwmon_channel_info {
            type_: bindings::hwmon_sensor_types_hwmon_chip,
            config: [bindings::HWMON_C_REGISTER_TZ, 0].as_ptr(),
        },
        &bindings::hwmon_channel_info {
            type_: bindings::hwmon_sensor_types_hwmon_temp,
            config: Self::SENSORS.as_ptr(),
        },
        ptr::null(),
    ];

    const OPS: &'static Ops = &Ops {
        visible: 0,
        is_visible: Self::mode_callback,
        read: Self::read_callback,
        read_string: Self::label_callback,
        write: Self::write_callback,
    };

    const CHIP: &'static bindings::hwmon_chip_info = &bindings::hwmon_chip_info {
        ops: ptr::from_ref(Self::OPS).cast(),
        info: Self::CHANNELS.as_ptr(),
    };

    /// Adds a hwmon device below `parent`. A kernel without hwmon gives `EOPNOTSUPP`.
    ///
    /// Fails with [`EINVAL`] if `name` is empty, or has a byte that libsensors would misread.
    pub fn new(parent: &RegisteredDevice, name: &'static CStr, data: T) -> Result<Self> {
        if name.is_empty() || name.to_bytes().iter().any(|byte| b"-* \t\n".contains(byte)) {
            return Err(EINVAL);
        }
        let data = KBox::new(data, GFP_KERNEL)?;
        let private = ptr::from_ref::<T>(&data).cast_mut().cast();
        // SAFETY: The name and the tables are static, and `Ops` has the layout and the prototypes
        // of `hwmon_ops`. The result keeps the parent registered, and the data alive, until `drop`
        // has unregistered the device.
        let raw = from_err_ptr(unsafe {
            bindings::hwmon_register(as_raw(parent), name.as_char_ptr(), private, Self::CHIP)
        })?;
        // INVARIANT: The device was registered above, with `data` as its driver data.
        Ok(Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            data,
            _parent: parent.clone(),
        })
    }

    /// Returns the sensors.
    pub fn data(&self) -> &T {
        &self.data
    }

    /// # Safety
    ///
    /// Only the hwmon core may call this, with the driver data of a `Self`.
    unsafe extern "C" fn mode_callback(
        data: *const c_void,
        kind: cfi::hwmon_sensor_types,
        raw_attribute: u32,
        sensor: c_int,
    ) -> bindings::umode_t {
        // SAFETY: The hwmon core passes the pointer that `new` gave it, which is to the boxed `T`.
        let data = unsafe { &*data.cast::<T>() };
        TempAttribute::of_sensor(kind, raw_attribute, sensor)
            .map_or(Mode::Absent, |(attribute, sensor)| {
                data.mode(sensor, attribute)
            }) as bindings::umode_t
    }

    /// # Safety
    ///
    /// Only the hwmon core may call this, for the device of a `Self`. `value` must be valid for
    /// writes.
    unsafe extern "C" fn read_callback(
        dev: *mut bindings::device,
        kind: cfi::hwmon_sensor_types,
        raw_attribute: u32,
        sensor: c_int,
        value: *mut c_long,
    ) -> c_int {
        from_result(|| {
            let (attribute, sensor) = TempAttribute::of_sensor(kind, raw_attribute, sensor)?;
            // SAFETY: By the type invariant the driver data is a `T`, and unregistering waits for
            // this call.
            let reading = unsafe { drvdata::<T>(dev) }.read(sensor, attribute)?;
            // SAFETY: The hwmon core passes a `value` that is valid for writes.
            unsafe { *value = reading as c_long };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only the hwmon core may call this, for the device of a `Self`. `label` must be valid for
    /// writes.
    unsafe extern "C" fn label_callback(
        dev: *mut bindings::device,
        kind: cfi::hwmon_sensor_types,
        raw_attribute: u32,
        sensor: c_int,
        label: *mut *const c_char,
    ) -> c_int {
        from_result(|| {
            let (_, sensor) = TempAttribute::of_sensor(kind, raw_attribute, sensor)?;
            // SAFETY: By the type invariant the driver data is a `T`, and unregistering waits for
            // this call.
            let text = unsafe { drvdata::<T>(dev) }.label(sensor)?;
            // SAFETY: The hwmon core passes a `label` that is valid for writes. The text is static.
            unsafe { *label = text.as_char_ptr() };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only the hwmon core may call this, for the device of a `Self`.
    unsafe extern "C" fn write_callback(
        dev: *mut bindings::device,
        kind: cfi::hwmon_sensor_types,
        raw_attribute: u32,
        sensor: c_int,
        value: c_long,
    ) -> c_int {
        from_result(|| {
            let (attribute, sensor) = TempAttribute::of_sensor(kind, raw_attribute, sensor)?;
            // SAFETY: By the type invariant the driver data is a `T`, and unregistering waits for
            // this call.
            unsafe { drvdata::<T>(dev) }.write(sensor, attribute, value as i64)?;
            Ok(0)
        })
    }
}

impl<T> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we registered the device, and this is its last use.
        unsafe { bindings::hwmon_unregister(self.raw.as_ptr()) }
    }
}
