"""Write messages.csv, the synthetic sample of notebook 10: python data/make_messages.py

Its messages to a shop are made from templates. It has the defects of a shared spreadsheet on
purpose: label noise, inconsistent capitalization, empty cells and a title row.
"""

import csv
from random import Random

from cnnviz.files import DATA

ITEMS = ("kettle", "lamp", "toaster", "radio", "blender", "crêpe maker", "heater", "fan", "clock")
DAYS = ("Monday", "Tuesday", "Friday", "last week", "the weekend")
# For each class: its frequency, its complaints, and how people say that it is NOT at fault.
TOPICS = {
    "Delivery": (
        0.55,
        (
            "the {item} has not arrived",
            "my parcel is {n} days late",
            "the courier never came",
            "tracking has not changed since {day}",
            "it went to the wrong address",
            "I am still waiting for the {item}",
            "the driver left it in the rain",
        ),
        ("the {item} has arrived", "the courier came on {day}", "my parcel was not late"),
    ),
    "Billing": (
        0.3,
        (
            "I was charged twice",
            "the invoice is wrong",
            "my refund has not arrived",
            "you took €{n} too much",
            "the discount did not work",
            "I am still waiting for my money",
        ),
        ("the invoice is right", "my refund has arrived", "the discount did work"),
    ),
    "Fault": (
        0.15,
        (
            "the {item} does not work",
            "it stopped after {n} days",
            "the lid is cracked",
            "the {item} smells of burning",
            "the switch is loose",
        ),
        ("the {item} does work", "nothing is cracked", "the switch is fine"),
    ),
}
OPENINGS = ("", "", "Hello, ", "Hi; ", "Good morning, ", "About my order: ", "Sorry to write, ")
CLOSINGS = (".", ".", "!", ". Please help.", ". What now?", ". Thanks.", ". Call me, please.")


def generate_message(topic: str, random: Random) -> str:
    text = random.choice(TOPICS[topic][1])
    if random.random() < 0.5:
        other_topic = random.choice([name for name in TOPICS if name != topic])
        distractor = random.choice(TOPICS[other_topic][2])
        text = random.choice((f"{distractor}, but {text}", f"{text}, though {distractor}"))
    text = random.choice(OPENINGS) + text + random.choice(CLOSINGS)
    text = text.format(item=random.choice(ITEMS), day=random.choice(DAYS), n=random.randint(2, 20))
    return text[0].upper() + text[1:]


def main() -> None:
    random, rows = Random(0), []
    for topic in random.choices(list(TOPICS), [weight for weight, *_ in TOPICS.values()], k=900):
        label = random.choice(list(TOPICS)) if random.random() < 0.04 else topic  # label noise
        if label == "Billing" and random.random() < 0.1:
            label = "billing"
        rows.append([generate_message(topic, random), label])
    for row, column in ((41, 0), (310, 0), (97, 1), (98, 1), (655, 1)):
        rows[row][column] = ""
    with (DATA / "messages.csv").open("w", encoding="cp1252", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerows([["Messages to a shop (synthetic)"], [], ["Ticket", "Message", "Topic"]])
        writer.writerows([ticket, *row] for ticket, row in enumerate(rows, 1001))


if __name__ == "__main__":
    main()
