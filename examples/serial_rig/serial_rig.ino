// A board for fewtrial's SerialPlant: docs/real-time.md describes the protocol.
//
// This example reads an angle from a potentiometer and drives a motor through an H-bridge. Change the
// constants and the functions above "The protocol" for your rig; the rest can stay. It is tested on an
// emulated Uno and Mega 2560, but has not yet run on a physical board.

const int OBSERVATIONS = 2;
const int ACTIONS = 1;
const float SAFE_ACTION[ACTIONS] = {0.0f};

const int ANGLE_PIN = A0, PWM_PIN = 9, DIRECTION_PIN = 8;

const float TURN = 6.2831853f;
const float SMOOTHING_SECONDS = 0.01f;  // one count of noise then moves the velocity by at most 0.6 rad/s

float angle = 0.0f, velocity = 0.0f;

// Called all the time. A velocity taken between two requests would be wild whenever they came close together.
void track() {
  static bool started = false;
  static unsigned long lastTime = 0;
  const unsigned long now = micros();
  if (started && now - lastTime < 1000) return;
  const float reading = analogRead(ANGLE_PIN) * (TURN / 1024.0f), seconds = (now - lastTime) * 1e-6f;
  float turned = started ? reading - angle : 0.0f;
  turned -= TURN * floor(turned / TURN + 0.5f);
  velocity += (turned - velocity * seconds) / (SMOOTHING_SECONDS + seconds);
  angle = reading;
  lastTime = now;
  started = true;
}

// Fill `observation`, and return whether the plant has failed. Set `reward` if the agent learns from rewards.
bool sense(float *observation, float *reward) {
  observation[0] = angle;
  observation[1] = velocity;
  *reward = NAN;  // none
  return false;
}

// Apply an action, here from -1 to 1.
void actuate(const float *action) {
  digitalWrite(DIRECTION_PIN, action[0] < 0 ? HIGH : LOW);
  analogWrite(PWM_PIN, fabs(action[0]) < 1.0f ? (int)(255 * fabs(action[0])) : 255);
}

// Work towards the start of an episode, out of any failure, and return true once there. The request is
// repeated until then.
bool prepare() {
  actuate(SAFE_ACTION);
  return true;
}

// The protocol

uint16_t crc16(uint16_t crc, char c) {
  crc ^= (uint16_t)(uint8_t)c << 8;
  for (int bit = 0; bit < 8; bit++) crc = crc & 0x8000 ? (crc << 1) ^ 0x1021 : crc << 1;
  return crc;
}

// Prints to the serial port, and keeps the checksum of what has gone out.
struct Answer : Print {
  uint16_t crc = 0;
  size_t write(uint8_t c) override {
    crc = crc16(crc, c);
    return Serial.write(c);
  }
  void finish() {
    Serial.write('*');
    for (int shift = 12; shift >= 0; shift -= 4) Serial.write("0123456789ABCDEF"[crc >> shift & 15]);
    Serial.write('\n');
  }
};

// Without an action for this long, the board makes itself safe. The host sets it to suit its period.
unsigned long watchdogMs = 200, lastRequest = 0, patience = 0;
const unsigned long PREPARING_WATCHDOG_MS = 1000;  // R is repeated twice a second
long watchdogTrips = 0;  // since the episode began
bool driving = false, preparing = false, failed = false;

void rest() {
  actuate(SAFE_ACTION);
  driving = preparing = false;
}

void watch(unsigned long milliseconds) {
  lastRequest = millis();
  patience = milliseconds;
  driving = true;
}

// Carry out one request. A spoiled one gets no answer, so the host sends it again.
void handle(char *line) {
  char *star = strrchr(line, '*'), *next;
  if (!star || strlen(star) < 5) return;
  uint16_t crc = 0;
  for (char *c = line; c < star; c++) crc = crc16(crc, *c);
  if (strtoul(star + 1, NULL, 16) != crc) return;
  const long number = strtol(line + 1, &next, 10);

  float observation[OBSERVATIONS], action[ACTIONS], reward = NAN;
  if (line[0] == 'S') {
    failed = sense(observation, &reward);
    if (failed) rest();
  } else if (line[0] == 'A') {
    for (int i = 0; i < ACTIONS; i++) {
      if (next == star) return;
      action[i] = strtod(next, &next);
    }
    if (next != star) return;
    actuate(failed ? SAFE_ACTION : action);
    preparing = false;
    watch(watchdogMs);
  } else if (line[0] == 'R') {
    if (next != star) watchdogMs = strtoul(next, NULL, 10);
    if (driving && !preparing) rest();
    watchdogTrips = 0;
    watch(PREPARING_WATCHDOG_MS);
    driving = preparing = !prepare();
    if (preparing) return;
  } else {
    return;
  }

  Answer answer;
  answer.print(line[0]);
  answer.print(' ');
  answer.print(number);
  answer.print(' ');
  if (line[0] == 'S') {
    for (int j = 0; j < OBSERVATIONS; j++) {
      answer.print(observation[j], 4);
      answer.print(' ');
    }
    if (isnan(reward)) {
      answer.print('-');
    } else {
      answer.print(reward, 4);
    }
    if (failed) answer.print(" 1");
  } else {
    answer.print(line[0] == 'A' ? watchdogTrips : (long)watchdogMs);
  }
  answer.finish();
}

void setup() {
  pinMode(PWM_PIN, OUTPUT);
  pinMode(DIRECTION_PIN, OUTPUT);
  actuate(SAFE_ACTION);
  Serial.begin(115200);
}

void loop() {
  static char line[24 + 16 * ACTIONS];
  static unsigned length = 0;
  track();
  if (driving && millis() - lastRequest > patience) {
    rest();
    watchdogTrips++;
  }
  if (!Serial.available()) return;
  const char c = Serial.read();
  if (c == '\n') {
    line[length] = '\0';
    length = 0;
    handle(line);
  } else if (length < sizeof line - 1) {
    line[length++] = c;
  }
}
