//! The broker that `cargo xtask` falls back to. No other test meets it on a machine that has Java.

use xtask::built_in::BuiltIn;
use xtask::kafka::AnyKafka;

use crate::rig::Rig;

#[test]
fn a_host_loads_and_resumes_on_the_built_in_broker() {
    let kafka = AnyKafka::BuiltIn(BuiltIn::start().unwrap());
    let rig = Rig::on_kafka(kafka.brokers(), 4);
    rig.create_table("v", "n UInt64");
    rig.configure_stream("view = [{ name = 'v' }]");

    for end in [1000, 2000] {
        rig.produce_numbers(end - 1000..end);
        rig.catch_up();
        rig.assert_numbers("v", end);
    }

    assert_eq!(rig.committed(), 2000);
}
