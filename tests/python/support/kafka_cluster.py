"""librdkafka's mock cluster, which speaks Kafka's protocol on loopback, and a real client of it."""

import json

from confluent_kafka import Consumer, Producer, TopicPartition
from servers import PATIENCE


class MockCluster:
    PARTITIONS = 4  # It makes each topic with so many, when that is first named.

    def __enter__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self.producer.list_topics(timeout=PATIENCE).brokers.values()
        self.brokers = f"{broker.host}:{broker.port}"
        self.consumers = {}
        self.received = {}
        return self

    def __exit__(self, *_):
        for consumer in self.consumers.values():
            consumer.close()
        del self.producer

    def send(self, topic, *values, key=None):
        for value in values:
            self.producer.produce(
                topic, value if isinstance(value, bytes) else json.dumps(value), key
            )
        assert self.producer.flush(PATIENCE) == 0

    def partitions(self, topic, *offset):
        self.producer.list_topics(topic, timeout=PATIENCE)
        return [TopicPartition(topic, number, *offset) for number in range(self.PARTITIONS)]

    def consumer(self, group):
        settings = {"bootstrap.servers": self.brokers, "group.id": group, "fetch.wait.max.ms": 20}
        return Consumer(settings | {"enable.auto.commit": False})

    def messages(self, topic):
        """All that the topic has been seen to hold so far."""
        if topic not in self.consumers:
            self.consumers[topic] = self.consumer("reader")
            self.consumers[topic].assign(self.partitions(topic, 0))
        found = self.consumers[topic].consume(10_000, 0.05)
        self.received.setdefault(topic, []).extend(each for each in found if not each.error())
        return self.received[topic]

    def values(self, topic):
        return [json.loads(message.value()) for message in self.messages(topic)]

    def committed(self, topic, group="tael"):
        """How many of the topic's messages the group is done with."""
        consumer = self.consumer(group)
        offsets = consumer.committed(self.partitions(topic), PATIENCE)
        consumer.close()
        return sum(max(each.offset, 0) for each in offsets)
