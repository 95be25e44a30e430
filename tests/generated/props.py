"""The classes, tables and functions that every generated env may use."""

TABLE = [[2], [0, 3], [4, 1, 5]]


class Blocked(Exception):
    def __init__(self, amount):
        super().__init__("blocked")
        self.amount = amount


class Item:
    def __init__(self, value):
        self.value = value
        self.bag = []

    @property
    def level(self):
        return self.value // 2

    @level.setter
    def level(self, level):
        self.value = 2 * level

    def bump(self, amount):
        self.value = (self.value + amount) % 9
        return self.value

    def keep(self, thing):
        if len(self.bag) >= 2:
            self.bag.pop(0)
        self.bag.append(thing)

    def spend(self, amount):
        self.value -= 1
        if amount > self.value:
            raise Blocked(amount)
        self.value -= amount


class Heavy(Item):
    def bump(self, amount):
        return super().bump(2 * amount) - 1


def countdown(start):
    while start > 0:
        yield start
        start -= 1
