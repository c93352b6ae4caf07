// A board for fewtrial's SerialPlant: docs/real-time.md describes the protocol.
//
// This example reads an angle from a potentiometer and drives a motor through an H-bridge. Change the
// constants and the three functions below for your rig; the rest can stay. It has been compiled and tested
// on a computer against stand-ins for the Arduino functions, but has not yet run on a physical board.

const int OBSERVATIONS = 2;
const int ACTIONS = 1;
const float SAFE_ACTION[ACTIONS] = {0.0f};
// Without an action for this long, the board makes itself safe. Keep it at a few control periods.
const unsigned long WATCHDOG_MS = 200;

const int ANGLE_PIN = A0, PWM_PIN = 9, DIRECTION_PIN = 8;

float readAngle() { return analogRead(ANGLE_PIN) * (6.2831853f / 1024.0f); }

// Fill `observation`, and return whether the plant has failed.
bool sense(float *observation) {
  static float lastAngle = readAngle();
  static unsigned long lastTime = micros();
  const float angle = readAngle();
  const unsigned long now = micros();
  const float turned = atan2(sin(angle - lastAngle), cos(angle - lastAngle));
  observation[0] = angle;
  observation[1] = now == lastTime ? 0.0f : turned * 1e6f / (now - lastTime);
  lastAngle = angle;
  lastTime = now;
  return false;
}

// Apply an action, here from -1 to 1.
void actuate(const float *action) {
  digitalWrite(DIRECTION_PIN, action[0] < 0 ? HIGH : LOW);
  analogWrite(PWM_PIN, fabs(action[0]) < 1.0f ? (int)(255 * fabs(action[0])) : 255);
}

// Work towards the start of an episode, and return true once there. The request is repeated until then.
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

unsigned long lastAction = 0;
bool driving = false;

// Carry out one request. A spoiled one gets no answer, so the host sends it again.
void handle(char *line) {
  char *star = strrchr(line, '*'), *rest;
  if (!star || strlen(star) < 5) return;
  uint16_t crc = 0;
  for (char *c = line; c < star; c++) crc = crc16(crc, *c);
  if (strtoul(star + 1, NULL, 16) != crc) return;
  const long number = strtol(line + 1, &rest, 10);

  float observation[OBSERVATIONS], action[ACTIONS];
  bool failed = false;
  if (line[0] == 'S') {
    failed = sense(observation);
  } else if (line[0] == 'A') {
    for (int i = 0; i < ACTIONS; i++) {
      if (rest == star) return;
      action[i] = strtod(rest, &rest);
    }
    if (rest != star) return;
    actuate(action);
    lastAction = millis();
    driving = true;
  } else if (line[0] != 'R' || !prepare()) {
    return;
  }

  Answer answer;
  answer.print(line[0]);
  answer.print(' ');
  answer.print(number);
  if (line[0] == 'S') {
    for (int j = 0; j < OBSERVATIONS; j++) {
      answer.print(' ');
      answer.print(observation[j], 4);
    }
    if (failed) answer.print(" 0 1");  // a reward, and the failure flag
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
  static char line[16 + 16 * ACTIONS];
  static unsigned length = 0;
  if (driving && millis() - lastAction > WATCHDOG_MS) {
    actuate(SAFE_ACTION);
    driving = false;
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
