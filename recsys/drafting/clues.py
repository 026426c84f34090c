"""What columns tend to be called."""

import re
import unicodedata
from dataclasses import dataclass
from fnmatch import fnmatchcase


def words_of(name: str) -> list[str]:
    """`SalaryUSD`, `salary_usd` and `Salary (USD)` have the same words."""
    plain = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).casefold()
    return re.findall(
        r"[^\W_]+", re.sub(r"(user|visitor|item|product|job|client|customer|session)(?=id\b)", r"\1 ", spaced)
    )


@dataclass(frozen=True)
class Clue:
    """`spelled` lists patterns for words, with the surest first. Each matches its plural too."""

    spelled: str

    def place(self, word: str) -> int | None:
        patterns = enumerate(self.spelled.split())
        return next((place for place, each in patterns if fnmatchcase(word, each) or word == f"{each}s"), None)

    def hits(self, name: str) -> int:
        return sum(self.place(word) is not None for word in words_of(name))

    def rank(self, name: str) -> float:
        """Lower for a surer word, and infinite with none."""
        return min((place for word in words_of(name) if (place := self.place(word)) is not None), default=float("inf"))

    def is_all_of(self, name: str, beside: "Clue") -> bool:
        return bool(self.hits(name)) and all(self.hits(word) or beside.hits(word) for word in words_of(name))


KEY = Clue("id uuid guid key sku isbn")
LABEL = Clue("id uuid key name code no number nr slug")
CODE = Clue("code zip zipcode postal postcode")
CONTACT = Clue("url link email mail phone tel fax address ip")
PERSONAL = Clue(
    "gender sex age birth* dob race ethnic* religio* nationality disab* marital pregnan* "
    "sexe sexo genero edad idade geschlecht alter sukupuoli ika вік стать возраст пол"
)
PROSE = Clue("title description text summary body comment note headline name titre titulo titel descri* cargo")
LIST = Clue("skills tags genres amenities categories regions languages keywords labels perks")

_PRICES = (
    "salar* price wage pay rent compensation remunera* prix precio preco prezzo *preis* prijs pris hinta cena "
    "цен* цін* salaire sueldo *gehalt* *lohn* *palkka* зарплат*"
)
PRICE = Clue(f"{_PRICES} rate")
MONEY = Clue(f"{_PRICES} amount cost fee bonus* income revenue tax deduction discount deposit benefi* descont* бонус*")
NOT_THE_PRICE = Clue("prevailing max to min weekly extra old previous last response acceptance review score")
OWNER = Clue(
    "company employer host seller owner vendor merchant landlord agency firm organi* shop store dealer department "
    "entreprise employeur empresa empleador azienda firma arbeitgeber unternehmen bedrijf yritys tyonantaja tyopaikka "
    "компанія компания работодатель"
)

WHEN = Clue(
    "timestamp posted created submitted applied filled listed priced sold published scraped updated "
    "time datetime ts date at day month fecha data datum дата"
)
OTHER_TIME = Clue("since birth* first review start end expir* due until deadline closes original")
STEPS = Clue("timestamp time ts step day week position")
BEGAN = Clue("valid joined created registered signup since listed added")

REQUEST = Clue("job request tender question project contest task gig lead order search query post*")
ITEM = Clue(
    "freelancer provider item product movie worker candidate applicant supplier seller pro listing brand book song "
    "track article video course sku"
)
USER = Clue("user client buyer customer *owner asker employer company visitor member account poster session")
_WINS = (
    "hired hire won win winner awarded accepted chosen selected bought purchase* buy order* checkout transaction "
    "booked converted paid"
)
WIN = Clue(f"{_WINS} completed finished delivered")
SUCCESS = Clue(f"{_WINS} shortlisted interview* *cart* messaged replied contacted saved favo* like* click*")
GRADE = Clue("rating score stars grade review")
OFFER = Clue("bid quote price rate offer proposal")
RESULT = Clue(f"{GRADE.spelled} rated total count completed earned earnings success* hires wins")
AFTERWARDS = Clue("status outcome result final tenure left exit* churn* cancel* withdrawn closed")
